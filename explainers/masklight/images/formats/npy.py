"""NumPy's own files."""

import io

import numpy as np

from masklight.core.errors import InvalidInput
from masklight.core.limits import Limits
from masklight.images.formats.decoding import decoding
from masklight.images.samples import Samples


def read_npy(content: bytes, limits: Limits) -> Samples:
    file = io.BytesIO(content)
    first_version = np.lib.format.read_magic(file) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.kind not in "buifc":
        raise InvalidInput(f"it holds {dtype}, not numbers")
    with decoding(shape, dtype.itemsize, limits):
        return Samples(np.load(io.BytesIO(content), allow_pickle=False), "NumPy")
