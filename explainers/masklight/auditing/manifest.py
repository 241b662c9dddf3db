"""A CSV file that lists images, as spreadsheets save it."""

import csv
import unicodedata
from dataclasses import replace
from pathlib import Path, PurePosixPath

from masklight.auditing.sources import AuditError, Item, composed
from masklight.core.tables import find_table
from masklight_api.box import CORNERS, parse_box

SYNONYMS = {
    "image": "path",
    "file": "path",
    "filename": "path",
    "file_name": "path",
    "class": "label",
    "mask": "region",
}
OWN_COLUMNS = frozenset(["", "path", "region", "window", "box", *CORNERS])


def read_manifest(manifest: Path) -> list[Item]:
    try:
        text = manifest.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise AuditError(f'{manifest} isn\'t UTF-8 text; give a folder, or a manifest saved as "CSV UTF-8"') from None
    items: dict[str, Item] = {}
    try:
        if not (table := find_table(text, SYNONYMS, lambda columns: "path" in columns)):
            raise ValueError("no row names a path column; begin with a header such as path,label")
        for line, row in table.rows():
            try:
                item = _item(row, manifest.parent)
                earlier = items.setdefault(item.name, item)
                if earlier.path != item.path and not earlier.path.samefile(item.path):
                    raise ValueError(f"{str(earlier.path)!a} and {str(item.path)!a} read as the same name; rename one")
                if replace(earlier, image=item.path) != item:
                    raise ValueError(f"{item.name} is listed earlier with another label or region")
            except ValueError as failure:
                raise ValueError(f"line {line}: {failure}") from None
    except (ValueError, csv.Error) as failure:
        raise AuditError(f"{manifest}: {failure}") from None
    if items and not any(item.path.is_file() for item in items.values()):
        raise AuditError(f"{manifest}: none of its images exists, such as {item.path}; give paths from its own folder")
    return list(items.values())


def _item(row: dict[str, str], folder: Path) -> Item:
    if not row.get("path"):
        raise ValueError("the path is empty")
    corners = [row.get(corner, "").removesuffix(".0") for corner in CORNERS]
    box = row.get("box") or ("{}:{},{}:{}".format(*corners) if any(corners) else "")
    if box and row.get("region"):
        raise ValueError("give a region or a box, not both")
    region = _find(folder, _slashed(row["region"])) if row.get("region") else None
    path, label = _slashed(row["path"]), composed(row.get("label", ""))
    others = {column: composed(cell) for column, cell in row.items() if column not in OWN_COLUMNS}
    window = parse_box(row["window"]) if row.get("window") else None
    name = composed(path) + ("@r{}-{}_c{}-{}".format(*window.values()) if window else "")
    return Item(name, _find(folder, path), label, region, parse_box(box) if box else None, window, columns=others)


def _slashed(path: str) -> str:
    return str(PurePosixPath(path.replace("\\", "/")))


def _find(folder: Path, name: str) -> Path:
    """As it is spelled, or else with its accents stored in the other way."""
    spellings = [] if name.isascii() else [name, composed(name), unicodedata.normalize("NFD", name)]
    return next((folder / each for each in spellings if (folder / each).exists()), folder / name)
