"""What the readers share: access to a file, the checks on its header, and the orientations of EXIF and TIFF."""

import contextlib
import io
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from masklight.core.arrays import Array, Size
from masklight.core.call import reserving
from masklight.core.errors import InvalidInput
from masklight.core.limits import Limits
from masklight_api import Box

DECODER_COPIES = 3  # its own buffer, the array, and one conversion
Stored = bytes | Path


def opened(stored: Stored) -> BinaryIO:
    return io.BytesIO(stored) if isinstance(stored, bytes) else stored.open("rb")


def all_bytes(stored: Stored) -> Array:
    """A read-only view. Of a file, only what is used is read, and it is freed with the view."""
    return np.frombuffer(stored, np.uint8) if isinstance(stored, bytes) else np.asarray(np.memmap(stored, mode="r"))


def mapped(stored: Stored, offset: int, dtype: DTypeLike, shape: tuple[int, ...]) -> Array:
    """Such a view of raw values."""
    content = all_bytes(stored)
    if min(shape, default=0) < 0 or offset + prod(shape) * np.dtype(dtype).itemsize > len(content):
        raise InvalidInput("it is cut short")
    return np.ndarray(shape, dtype, content.data, offset)


def decoding(shape: tuple[int, ...], bytes_a_value: int, limits: Limits) -> contextlib.AbstractContextManager[None]:
    """A reader enters this with what the header says, before it decodes anything."""
    limits.check_shape(shape, "image")
    return reserving(DECODER_COPIES * prod(shape) * bytes_a_value)


def upright(values: Array, orientation: object) -> Array:
    """Orientations 5 to 8 store columns as rows. Any value but 1 to 8 counts as 1."""
    turned = np.swapaxes(values, 0, 1) if orientation in (5, 6, 7, 8) else values
    return turned[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def as_stored(box: Box, size: Size, orientation: object) -> Box:
    """Where a box of the upright image, which has that size, lies among the stored values."""
    rows, columns = (box.row_start, box.row_stop), (box.column_start, box.column_stop)
    if orientation in (3, 4, 7, 8):
        rows = (size[0] - rows[1], size[0] - rows[0])
    if orientation in (2, 3, 6, 7):
        columns = (size[1] - columns[1], size[1] - columns[0])
    return Box(*columns, *rows) if orientation in (5, 6, 7, 8) else Box(*rows, *columns)
