"""Detections in a CSV file: centres or boxes in pixels, or points on the Earth."""

import re

import numpy as np

from masklight.core.arrays import Floats
from masklight.core.tables import find_table
from masklight.scenes.grid import LON_LAT
from masklight.scenes.marks import Mark, Marks
from masklight_api.box import CORNERS, parse_box

SYNONYMS = {
    **dict.fromkeys(["col", "sample"], "column"),
    **dict.fromkeys(["longitude", "long", "lng"], "lon"),
    "line": "row",
    "latitude": "lat",
    "easting": "x",
    "northing": "y",
    "class": "label",
}
IN_PIXELS = (("box",), CORNERS, ("row", "column"))
FORMS = (*IN_PIXELS, ("lon", "lat"), ("x", "y"))  # of several in one row, the first counts
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")  # thousands, or three decimals


def read_csv(text: str, crs: str | None) -> Marks:
    """Raises ValueError or csv.Error."""
    if not (table := find_table(text, SYNONYMS, _forms_among)):
        raise ValueError(f"no header has the columns row,column or lon,lat or box or {','.join(CORNERS)}")
    forms = _forms_among(table.columns)
    forms = [("x", "y")] if crs and ("x", "y") in forms else [form for form in forms if form in IN_PIXELS] or forms[:1]
    if forms == [("x", "y")] and not crs:
        raise ValueError(
            "x and y could be pixels or map coordinates; name the columns column,row or lon,lat, "
            "or give their coordinate system with --crs"
        )
    rows, numeric = list(table.rows()), [name for form in forms for name in form if name != "box"]
    if forms != [("lon", "lat")]:
        _check_separators([row.get(name, "") for _, row in rows for name in numeric], table.delimiter)

    def mark(line: int, row: dict[str, str]) -> Mark:
        form = next((form for form in forms if any(row.get(name) for name in form)), forms[0])
        others = {name: cell for name, cell in row.items() if name and name not in form}
        try:
            return Mark(f"line {line}", _points(form, [row.get(name, "") for name in form]), others)
        except ValueError as failure:
            return Mark(f"line {line}", None, others, str(failure))

    return Marks([mark(line, row) for line, row in rows], None if forms[0] in IN_PIXELS else crs or LON_LAT)


def _forms_among(columns: list[str]) -> list[tuple[str, ...]]:
    return [form for form in FORMS if set(form) <= set(columns)]


def _check_separators(cells: list[str], delimiter: str) -> None:
    """A point or a comma is the decimal one only if some number proves that, or if commas part the cells."""
    proved = {sign for cell in cells for sign in ".," if sign in cell and not GROUPED.fullmatch(cell)}
    proved |= {"."} if delimiter == "," else set()
    for cell in cells:
        if (match := GROUPED.fullmatch(cell)) and proved != {match[1]}:
            raise ValueError(f"{cell!r} could have decimals or thousands; save the numbers without a separator")


def _points(form: tuple[str, ...], cells: list[str]) -> Floats:
    numbers = list(parse_box(cells[0]).values()) if form == ("box",) else list(map(_number, form, cells, strict=True))
    if len(numbers) == 2:
        return np.array([numbers[::-1]]) + 0.5 if form == ("row", "column") else np.array([numbers])
    top, bottom, left, right = numbers
    if top >= bottom or left >= right:
        raise ValueError("its box ends before it begins")
    return np.array([[left, top], [right, bottom]], float)


def _number(column: str, cell: str) -> float:
    if not re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?", cell):
        raise ValueError(f"its {column} is {f'{cell!r:.40}, which is no number' if cell else 'empty'}")
    return float(cell.replace(",", "."))
