"""NumPy's own files."""

import numpy as np

from masklight.core.arrays import Array
from masklight.core.errors import InvalidInput
from masklight.core.limits import Limits
from masklight.images.formats.decoding import Stored, mapped, opened
from masklight.images.samples import Samples


def read_npy(stored: Stored, limits: Limits) -> Samples:
    return Samples(array_at(stored, 0)[0], "NumPy")


def array_at(stored: Stored, offset: int) -> tuple[Array, int]:
    """A view of the .npy file that begins there, and where it ends."""
    with opened(stored) as file:
        file.seek(offset)
        first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        shape, by_columns, dtype = read_header(file)
        start = file.tell()
    if dtype.kind not in "buifc":
        raise InvalidInput(f"it holds {dtype}, not numbers")
    values = mapped(stored, start, dtype, shape[::-1]).T if by_columns else mapped(stored, start, dtype, shape)
    return values, start + values.nbytes
