"""Raw MSTAR chips: a Phoenix header of `key= value` lines, then big-endian magnitudes, then phases."""

import re

import numpy as np

from masklight.core.errors import InvalidInput
from masklight.core.limits import Limits
from masklight.images.formats.decoding import decoding
from masklight.images.samples import Samples

HEADER_END = b"[EndofPhoenixHeader]"
LONGEST_HEADER = 2**16


def read_mstar(content: bytes, limits: Limits) -> Samples:
    header, end, _ = content[:LONGEST_HEADER].partition(HEADER_END)
    if not end:
        raise InvalidInput(f"its header has no {HEADER_END.decode()} line")

    def number(key: str) -> int:
        match = re.search(rb"^%b= *(\d{1,9}) *\r?$" % key.encode(), header, re.MULTILINE)
        if not match:
            raise InvalidInput(f"its header has no whole number for {key}")
        return int(match[1])

    shape = (number("NumberOfRows"), number("NumberOfColumns"))
    limits.check_shape(shape, "image")
    start = number("PhoenixHeaderLength") + number("native_header_length")
    count = 2 * shape[0] * shape[1]
    if start < len(header) + len(end) or len(content) != start + 4 * count:
        raise InvalidInput(
            f"it has {len(content):,} bytes, where its header describes {start + 4 * count:,} "
            f"({shape[0]}×{shape[1]} float32 magnitudes and phases from byte {start})"
        )
    magnitude, phase = np.frombuffer(content, ">f4", count, start).reshape(2, *shape)
    with decoding(shape, 8, limits), np.errstate(invalid="ignore"):  # NaN is reported with every other format's
        return Samples(magnitude * (np.cos(phase) + 1j * np.sin(phase)), "MSTAR", channels_last=True, shadows="up")
