"""Rectangles of pixels."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, is_dataclass

from masklight.arrays import Size
from masklight.errors import InvalidInput
from masklight.schema import Schema


@dataclass(frozen=True, kw_only=True)
class Box:
    """Rows and columns from 0, half-open like a slice."""

    row_start: int
    row_stop: int
    column_start: int
    column_stop: int

    @property
    def size(self) -> Size:
        return self.row_stop - self.row_start, self.column_stop - self.column_start

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row_start, self.row_stop), slice(self.column_start, self.column_stop)

    def __str__(self) -> str:
        return f"rows {self.row_start}:{self.row_stop}, columns {self.column_start}:{self.column_stop}"


class _Corners(Schema):
    row_start: int
    row_stop: int
    column_start: int
    column_stop: int


def whole(size: Size) -> Box:
    return Box(row_start=0, row_stop=size[0], column_start=0, column_stop=size[1])


def checked_box(value: object, size: Size, field: str) -> Box:
    """A Box, or a mapping of its fields, that lies in an image of that size."""
    fields = asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
    if not isinstance(fields, Mapping):
        raise InvalidInput(f"{field}: give a Box(row_start=, row_stop=, column_start=, column_stop=)")
    try:
        box = Box(**dict(_Corners.parse(fields)))
    except InvalidInput as failure:
        raise InvalidInput(f"{field}: {failure}") from None
    if not (0 <= box.row_start < box.row_stop <= size[0] and 0 <= box.column_start < box.column_stop <= size[1]):
        raise InvalidInput(f"{field}: {box} is empty, or leaves the image of {size[0]} rows and {size[1]} columns")
    return box
