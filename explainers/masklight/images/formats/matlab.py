"""MATLAB files up to version 7, as the SAMPLE data set comes.

SciPy's reader isn't used, because a damaged file can crash it, and with it a server.
"""

import itertools
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from masklight.core.arrays import Array
from masklight.core.errors import InvalidInput
from masklight.core.limits import Limits
from masklight.images.formats.decoding import decoding
from masklight.images.samples import Samples

HEADER_BYTES, VARIABLE_HEADER_BYTES = 128, 512
MOST_VARIABLES = 1000
SAMPLE_IMAGE = "complex_img"
MATRIX, COMPRESSED = 14, 15
STORED_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
CLASS_TYPES = {6: "f8", 7: "f4", 8: "i1", 9: "u1", 10: "i2", 11: "u2", 12: "i4", 13: "u4", 14: "i8", 15: "u8"}
COMPLEX_FLAG, LOGICAL_FLAG = 0x800, 0x200


@dataclass(frozen=True)
class _Variable:
    kind: int
    content: memoryview
    order: str  # of the bytes

    def parts(self, most_bytes: int) -> Iterator[tuple[int, memoryview]]:
        """Its flags, shape, name, real values and imaginary values, as far as they lie in `most_bytes`."""
        if self.kind != COMPRESSED:
            return _elements(self.content, self.order)
        return _elements(memoryview(zlib.decompressobj().decompress(self.content, most_bytes))[8:], self.order)


def read_matlab(content: bytes, limits: Limits) -> Samples:
    if content.startswith(b"MATLAB 7.3"):
        raise InvalidInput("it is of version 7.3, which is HDF5; save it with the option -v7")
    images = _images(memoryview(content)[HEADER_BYTES:], "<" if content[126:128] == b"IM" else ">")
    names = [SAMPLE_IMAGE] if SAMPLE_IMAGE in images else list(images)
    if len(names) != 1:
        found = f"the images {', '.join(names[:10])}" if names else "no image outside structs and cells"
        raise InvalidInput(f"it holds {found}; save the one image alone, or name it {SAMPLE_IMAGE}")
    variable, flags, shape = images[names[0]]
    planes = 2 if flags & COMPLEX_FLAG else 1
    dtype = np.dtype(bool if flags & LOGICAL_FLAG else CLASS_TYPES[flags & 0xFF])
    with decoding(shape, planes * max(4, dtype.itemsize), limits):
        parts = variable.parts(VARIABLE_HEADER_BYTES + planes * dtype.itemsize * prod(shape))
        # MATLAB stores whole numbers in the smallest type that holds them, and columns first.
        stored = [
            np.frombuffer(data, variable.order + STORED_TYPES[kind]).reshape(shape, order="F")
            for kind, data in itertools.islice(parts, 3, 3 + planes)
        ]
        values: Array = stored[0].astype(np.result_type(dtype, np.complex64) if planes == 2 else dtype, order="C")
        if planes == 2:
            values.imag = stored[1]
    return Samples(values, "MATLAB")


def _images(content: memoryview, order: str) -> dict[str, tuple[_Variable, int, tuple[int, ...]]]:
    """The numeric variables with rows and columns, by name, each with its flags and shape."""
    images = {}
    for count, (kind, data) in enumerate(_elements(content, order)):
        if count == MOST_VARIABLES or kind not in (MATRIX, COMPRESSED):
            raise InvalidInput(f"it is damaged, or has over {MOST_VARIABLES:,} variables")
        variable = _Variable(kind, data, order)
        parts = (part for _, part in variable.parts(VARIABLE_HEADER_BYTES))
        (flags,) = struct.unpack_from(f"{order}I", next(parts))
        if flags & 0xFF in CLASS_TYPES:
            shape = tuple(np.frombuffer(next(parts)[:32], f"{order}u4").tolist())
            if sum(side > 1 for side in shape) > 1:
                images[next(parts)[:64].tobytes().decode("latin-1")] = (variable, flags, shape)
    return images


def _elements(content: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    while len(content) >= 8:
        kind, size = struct.unpack_from(f"{order}II", content)
        if kind >> 16:  # up to four bytes share the tag's own eight
            yield kind & 0xFFFF, content[4 : 4 + (kind >> 16)]
            content = content[8:]
        else:
            yield kind, content[8 : 8 + size]
            content = content[8 + size + (0 if kind == COMPRESSED else -size % 8) :]
