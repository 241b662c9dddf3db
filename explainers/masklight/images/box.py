"""Boxes that lie in an image."""

import math

from masklight.core.arrays import Size
from masklight.core.errors import InvalidInput
from masklight_api.box import BOX_FORMS, Box, as_box


def whole(size: Size) -> Box:
    return Box(0, size[0], 0, size[1])


def checked_box(value: object, size: Size, field: str) -> Box:
    """A box, in any of its forms, that lies in an image of that size."""
    if not (box := as_box(value)):
        raise InvalidInput(f"{field}: {value!r:.80} is no box; {BOX_FORMS}")
    if not (0 <= box.row_start < box.row_stop <= size[0] and 0 <= box.column_start < box.column_stop <= size[1]):
        raise InvalidInput(f"{field}: {box} is empty, or leaves the image of {size[0]} rows and {size[1]} columns")
    return box


def within(box: Box, window: Box) -> Box:
    """The part of a box that lies in a window, in the window's own rows and columns. It may be empty."""
    rows = (min(max(edge - window.row_start, 0), window.size[0]) for edge in (box.row_start, box.row_stop))
    columns = (min(max(edge - window.column_start, 0), window.size[1]) for edge in (box.column_start, box.column_stop))
    return Box(*rows, *columns)


def widened(box: Box, share: float) -> Box:
    """By that share of its height and width, on every side."""
    rows, columns = (math.ceil(share * side) for side in box.size)
    return Box(box.row_start - rows, box.row_stop + rows, box.column_start - columns, box.column_stop + columns)
