"""What the readers share: the checks on a header, and the orientations of EXIF and TIFF."""

import contextlib
from math import prod

import numpy as np

from masklight.core.arrays import Array
from masklight.core.call import reserving
from masklight.core.limits import Limits

DECODER_COPIES = 3  # its own buffer, the array, and one conversion


def decoding(shape: tuple[int, ...], bytes_a_value: int, limits: Limits) -> contextlib.AbstractContextManager[None]:
    """A reader enters this with what the header says, before it decodes anything."""
    limits.check_shape(shape, "image")
    return reserving(DECODER_COPIES * prod(shape) * bytes_a_value)


def upright(values: Array, orientation: object) -> Array:
    """Orientations 5 to 8 store columns as rows. Any value but 1 to 8 counts as 1."""
    turned = np.swapaxes(values, 0, 1) if orientation in (5, 6, 7, 8) else values
    return turned[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
