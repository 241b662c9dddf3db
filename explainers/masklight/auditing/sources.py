"""The images of an audit, from class folders, a flat folder or a manifest."""

import fnmatch
import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from masklight.core.errors import InvalidInput

# Files that lie among images. Any other is tried, since raw MSTAR files end in a number.
NOT_IMAGES = frozenset(
    [".csv", ".db", ".html", ".ini", ".json", ".md", ".onnx", ".pdf", ".tfw", ".toml", ".txt", ".xml"]
)
WHOLE, SHARDS = "audit.sqlite", "shard-*-of-*.sqlite"
MAP_FOLDERS = ("maps", "maps-of-true-class")
REGION_FILES = frozenset([".npy", ".png", ".tif", ".tiff", ".xml"])


class AuditError(InvalidInput):
    """Images, settings or an output folder with which no audit can run."""


@dataclass(frozen=True, slots=True)
class Item:
    name: str  # its path from the folder or manifest, with forward slashes
    image: Any  # a Path, or else an array or a file's bytes
    label: str = ""
    region: Any = None  # likewise
    box: dict[str, int] | None = None
    window: dict[str, int] | None = None  # its chip, if the image is a scene
    problem: str = ""  # why it can't be audited
    columns: dict[str, str] = field(default_factory=dict, compare=False)  # its other cells in a manifest
    in_sample: bool = False  # whether its map is scored too
    place: tuple[int, int] = (0, 0)  # its block, and its rank among all blocks' images

    @property
    def path(self) -> Path:
        return self.image if isinstance(self.image, Path) else Path(self.name)

    @property
    def has_region(self) -> bool:
        return self.region is not None or self.box is not None


def composed(text: str) -> str:
    """macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", text)


def read_folder(folder: Path, leave_out: Sequence[Path]) -> list[Item]:
    """A file in a subfolder has that subfolder's name as its label."""
    items: dict[str, Item] = {}
    for path in _files(folder, leave_out):
        if path.suffix.lower() not in NOT_IMAGES:
            name = _name(path, folder)
            if name in items:
                raise AuditError(f"{str(items[name].path)!a} and {str(path)!a} read as the same name; rename one")
            items[name] = Item(name, path, name.partition("/")[0] if "/" in name else "")
    return list(items.values())


def with_regions(items: list[Item], folder: Path) -> list[Item]:
    """Give each item that lacks one the file of its stem: from the same subfolder, or else the only one."""
    by_stem = defaultdict(list)
    for path in _files(folder, ()):
        if path.suffix.lower() in REGION_FILES:
            by_stem[composed(path.stem)].append(path)
    images_by_stem = Counter(PurePosixPath(item.name).stem for item in items)

    def with_region(item: Item) -> Item:
        name = PurePosixPath(item.name)
        found = [path for path in by_stem[name.stem] if path != item.path]
        alike = [path for path in found if path.parent.name == item.path.parent.name]
        alike = [path for path in alike if PurePosixPath(_name(path, folder)).parent == name.parent] or alike
        found = alike or (found if images_by_stem[name.stem] == 1 else [])
        if len(found) == 1:
            return replace(item, region=found[0])
        return replace(
            item, problem=f"the folder of regions has {len(found) or 'no'} files for it, where one is needed"
        )

    items = [item if item.has_region else with_region(item) for item in items]
    could_be_masks = [item for item in items if item.path.suffix.lower() in REGION_FILES]  # lying among the images
    used = {item.region.resolve() for item in items if item.region and could_be_masks}
    masks = {item.name for item in could_be_masks if item.path.resolve() in used}
    if twice := [item for item in items if item.region and item.name in masks]:
        raise AuditError(f"{twice[0].path} could be an image or another's region; keep the regions in a folder apart")
    items = [item for item in items if not (item.problem and item.name in masks)]
    if all(item.problem for item in items):
        raise AuditError(
            f"{folder} has no region file with the stem of an image, such as {Path(items[0].name).stem}.png"
        )
    return items


def _files(folder: Path, leave_out: Sequence[Path]) -> Iterator[Path]:
    def refuse(failure: OSError) -> None:
        raise AuditError(f"can't list {failure.filename}: {failure.strerror}")

    seen = {path.resolve() for path in leave_out} - {folder.resolve()}
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        seen.add(Path(parent).resolve())
        # An audit's own files are no images. A database may have its journal beside it.
        databases = {name for pattern in (WHOLE, SHARDS) for name in fnmatch.filter(files, f"{pattern}*")}
        files = [name for name in files if name not in databases]
        visible = (
            name for name in folders if not (name.startswith((".", "__MACOSX")) or (databases and name in MAP_FOLDERS))
        )
        folders[:] = sorted(name for name in visible if Path(parent, name).resolve() not in seen)
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def _name(path: Path, folder: Path) -> str:
    return composed(os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace"))
