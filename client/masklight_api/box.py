"""Rectangles of pixels, and the other ways to write one."""

import operator
import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any


@dataclass(frozen=True)
class Box:
    """Rows and then columns, counted from 0 and half-open like a slice."""

    row_start: int
    row_stop: int
    column_start: int
    column_stop: int

    @classmethod
    def around(cls, row: int, column: int, size: int | tuple[int, int]) -> Box:
        """The box of this size, or height and width, that is centred on a pixel."""
        height, width = size if isinstance(size, tuple) else (size, size)
        top, left = row - height // 2, column - width // 2
        return cls(top, top + height, left, left + width)

    @property
    def size(self) -> tuple[int, int]:
        return self.row_stop - self.row_start, self.column_stop - self.column_start

    @property
    def centre(self) -> tuple[int, int]:
        return (self.row_start + self.row_stop) // 2, (self.column_start + self.column_stop) // 2

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row_start, self.row_stop), slice(self.column_start, self.column_stop)

    def clipped(self, size: tuple[int, int]) -> Box:
        """The part that lies in an image of this size. It may be empty."""
        rows = (min(max(edge, 0), size[0]) for edge in (self.row_start, self.row_stop))
        columns = (min(max(edge, 0), size[1]) for edge in (self.column_start, self.column_stop))
        return Box(*rows, *columns)

    def moved(self, rows: int, columns: int) -> Box:
        return Box(self.row_start + rows, self.row_stop + rows, self.column_start + columns, self.column_stop + columns)

    def __str__(self) -> str:
        return f"rows {self.row_start}:{self.row_stop}, columns {self.column_start}:{self.column_stop}"


BoxLike = (
    Box | Mapping[str, int] | tuple[slice, slice] | tuple[tuple[int, int], tuple[int, int]] | tuple[int, int, int, int]
)
CORNERS = ("row_start", "row_stop", "column_start", "column_stop")
BOX_FORMS = "give a Box(row_start, row_stop, column_start, column_stop), a tuple of those, or np.s_[10:110, 20:120]"


def parse_box(text: str) -> dict[str, int]:
    """A box's fields, from the form that commands and manifests use."""
    match = re.fullmatch(r"(-?\d+):(\d+),(-?\d+):(\d+)", text.replace(" ", ""))
    if not match:
        raise ValueError(f"{text!r} isn't ROWS,COLUMNS as two half-open ranges, such as 10:110,20:120")
    return dict(zip(CORNERS, map(int, match.groups()), strict=True))


def as_box(value: Any) -> Box | None:
    """The box that a value stands for, or None if it isn't one."""
    try:
        if isinstance(value, Box | Mapping):
            edges = astuple(value if isinstance(value, Box) else Box(**value))
        elif isinstance(value, tuple) and len(value) == 2:
            edges = (*_span(value[0]), *_span(value[1]))
        else:
            edges = value if isinstance(value, tuple) else ()
        return Box(
            *(int(edge) if isinstance(edge, float) and edge.is_integer() else operator.index(edge) for edge in edges)
        )
    except TypeError, ValueError:
        return None


def as_boxes(region: Any) -> list[Any] | None:
    """A region's boxes as a list, or None if it is a file or an array. The list may hold what is no box."""
    if isinstance(region, Box | Mapping) or as_box(region):
        return [region]
    return list(region) if isinstance(region, list | tuple) else None


def _span(axis: Any) -> tuple[Any, Any]:
    if isinstance(axis, slice) and axis.step in (None, 1) and (axis.start or 0) >= 0:  # or it counts from the end
        return axis.start or 0, axis.stop
    start, stop = axis
    return start, stop
