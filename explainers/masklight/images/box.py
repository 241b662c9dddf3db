"""Boxes that lie in an image."""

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
