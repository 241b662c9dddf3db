"""Boxes that lie in an image."""

import math

from masklight.core.arrays import Size
from masklight.core.errors import InvalidInput
from masklight_api.box import BOX_FORMS, Box, as_box


def whole(size: Size) -> Box:
    return Box(0, size[0], 0, size[1])


def checked_box(value: object, size: Size, field: str) -> Box:
    """A box, in any of its forms, that lies in an image of that size."""
    box = _box(value, field)
    if min(box.size) <= 0 or box.clipped(size) != box:
        raise InvalidInput(f"{field}: {box} is empty, or leaves the image of {size[0]} rows and {size[1]} columns")
    return box


def checked_window(value: object, size: Size) -> Box:
    """It may reach over the image's edge."""
    box = _box(value, "window")
    if min(box.clipped(size).size) <= 0:
        raise InvalidInput(f"window: {box} is empty, or lies outside the image of {size[0]} rows and {size[1]} columns")
    return box


def _box(value: object, field: str) -> Box:
    if not (box := as_box(value)):
        raise InvalidInput(f"{field}: {value!r:.80} is no box; {BOX_FORMS}")
    return box


def within(box: Box, window: Box) -> Box:
    """The part of a box that lies in a window, in the window's own rows and columns. It may be empty."""
    return box.moved(-window.row_start, -window.column_start).clipped(window.size)


def widened(box: Box, share: float) -> Box:
    """By that share of its height and width, on every side."""
    rows, columns = (math.ceil(share * side) for side in box.size)
    return Box(box.row_start - rows, box.row_stop + rows, box.column_start - columns, box.column_stop + columns)
