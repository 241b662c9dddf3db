"""SICD files: complex samples in a NITF container. Every version stores them alike, so none is checked for."""

import itertools
import logging
import re
from typing import Any
from xml.etree import ElementTree

import numpy as np

from masklight.core.arrays import Array
from masklight.core.errors import InvalidInput
from masklight.core.limits import Limits
from masklight.images.box import within
from masklight.images.formats.decoding import Stored, decoding, mapped, opened
from masklight.images.samples import Samples
from masklight.images.scene import Scene
from masklight_api import Box

PAIR_TYPES = {"RE32F_IM32F": ">f4", "RE16I_IM16I": ">i2", "AMP8I_PHS8I": "u1"}
LONGEST_XML = 2**23

# jbpy warns of header fields that real writers leave blank, none of which is read here.
logging.getLogger("jbpy.core").addFilter(lambda record: "Invalid field value" not in record.getMessage())


def read_sicd(stored: Stored, limits: Limits) -> Scene:
    import jbpy

    file: Any
    with opened(stored) as file:
        nitf: Any = jbpy.Jbp().load(file)

    def bytes_of(field: Any) -> Array:
        return mapped(stored, field.get_offset(), np.uint8, (field.size,))

    documents = [bytes_of(segment["DESDATA"])[:LONGEST_XML].tobytes() for segment in nitf["DataExtensionSegments"][:1]]
    product = re.search(rb"<(?:\w+:)?(SI[CD]D)\b", documents[0]) if documents else None
    if not product or product[1] != b"SICD":
        raise InvalidInput(f"it holds {'a SIDD product' if product else 'a plain image'}, and only SICD is read")
    root = ElementTree.fromstring(documents[0].strip(b"\0 \r\n"))
    layout = root.findall("{*}ImageData")[0]
    height, width = (int(layout.findtext(f"{{*}}Num{axis}", "")) for axis in ("Rows", "Cols"))
    pixel_type = layout.findtext("{*}PixelType", "").strip()
    if pixel_type not in PAIR_TYPES:
        raise InvalidInput(f"its PixelType is {pixel_type!r:.40}, not one of {', '.join(PAIR_TYPES)}")

    segments = [each for each in nitf["ImageSegments"] if each["subheader"]["IID1"].value.startswith("SICD")]
    segments.sort(key=lambda segment: segment["subheader"]["IID1"].value)
    forms = {tuple(each["subheader"][field].value for field in ("IC", "IMODE", "NBPR", "NCOLS")) for each in segments}
    if forms != {("NC", "P", 1, width)}:
        raise InvalidInput("its samples are compressed, in blocks or of another width than its XML gives")
    pairs = np.dtype(PAIR_TYPES[pixel_type])
    heights = [each["Data"].size // (2 * width * pairs.itemsize) for each in segments]
    if sum(heights) != height:
        raise InvalidInput(f"its segments hold {sum(heights):,} rows, where its XML gives {height:,}")
    tops = [0, *itertools.accumulate(heights)]

    def read(box: Box) -> Samples:
        with decoding(box.size, 8, limits):
            parts = [
                bytes_of(each["Data"]).view(pairs).reshape(-1, width, 2)[within(box, Box(top, bottom, 0, width)).slices]
                for each, top, bottom in zip(segments, tops, tops[1:], strict=False)
            ]
            if pixel_type == "AMP8I_PHS8I":
                values = _polar(np.concatenate(parts), layout)
            else:
                values = np.concatenate(parts, dtype=np.float32).view(np.complex64)
        return Samples(values.reshape(box.size), "SICD", channels_last=True, shadows="down")  # range grows with the row

    return Scene((height, width), read, corners=_corners(root))


def _corners(root: ElementTree.Element) -> tuple[tuple[float, float], ...]:
    """Their indices, such as "1:FRFC", go clockwise from the first row's first column."""
    points = sorted(root.iterfind("{*}GeoData/{*}ImageCorners/{*}ICP"), key=lambda each: each.get("index", ""))
    try:
        corners = tuple((float(each.findtext("{*}Lon", "")), float(each.findtext("{*}Lat", ""))) for each in points)
    except ValueError:
        return ()
    return corners if len(set(corners)) == 4 else ()


def _polar(pairs: Array, layout: ElementTree.Element) -> Array:
    amplitudes = np.arange(256, dtype=np.float32)
    for entry in layout.iterfind("{*}AmpTable/{*}Amplitude"):
        amplitudes[int(entry.attrib["index"])] = float(entry.text or "")
    phases = np.exp(2j * np.pi * np.arange(256) / 256).astype(np.complex64)
    values: Array = amplitudes[pairs[..., 0]] * phases[pairs[..., 1]]
    return values
