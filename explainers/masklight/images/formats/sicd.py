"""SICD files: complex samples in a NITF container. Every version stores them alike, so none is checked for."""

import io
import logging
import re
from typing import Any
from xml.etree import ElementTree

import numpy as np

from masklight.core.arrays import Array
from masklight.core.errors import InvalidInput
from masklight.core.limits import Limits
from masklight.images.formats.decoding import decoding
from masklight.images.samples import Samples

PAIR_TYPES = {"RE32F_IM32F": ">f4", "RE16I_IM16I": ">i2", "AMP8I_PHS8I": "u1"}
LONGEST_XML = 2**23

# jbpy warns of header fields that real writers leave blank, none of which is read here.
logging.getLogger("jbpy.core").addFilter(lambda record: "Invalid field value" not in record.getMessage())


def read_sicd(content: bytes, limits: Limits) -> Samples:
    import jbpy

    file: Any = io.BytesIO(content)
    nitf: Any = jbpy.Jbp().load(file)

    def bytes_of(field: Any) -> memoryview:
        return memoryview(content)[field.get_offset() :][: field.size]

    documents = [bytes_of(segment["DESDATA"])[:LONGEST_XML].tobytes() for segment in nitf["DataExtensionSegments"][:1]]
    product = re.search(rb"<(?:\w+:)?(SI[CD]D)\b", documents[0]) if documents else None
    if not product or product[1] != b"SICD":
        raise InvalidInput(f"it holds {'a SIDD product' if product else 'a plain image'}, and only SICD is read")
    layout = ElementTree.fromstring(documents[0].strip(b"\0 \r\n")).findall("{*}ImageData")[0]
    shape = tuple(int(layout.findtext(f"{{*}}Num{axis}", "")) for axis in ("Rows", "Cols"))
    pixel_type = layout.findtext("{*}PixelType", "").strip()
    if pixel_type not in PAIR_TYPES:
        raise InvalidInput(f"its PixelType is {pixel_type!r:.40}, not one of {', '.join(PAIR_TYPES)}")

    segments = [each for each in nitf["ImageSegments"] if each["subheader"]["IID1"].value.startswith("SICD")]
    segments.sort(key=lambda segment: segment["subheader"]["IID1"].value)
    forms = {tuple(each["subheader"][field].value for field in ("IC", "IMODE", "NBPR", "NCOLS")) for each in segments}
    if forms != {("NC", "P", 1, shape[1])}:
        raise InvalidInput("its samples are compressed, in blocks or of another width than its XML gives")
    with decoding(shape, 8, limits):
        stored = b"".join(bytes_of(segment["Data"]) for segment in segments)
        pairs = np.frombuffer(stored, PAIR_TYPES[pixel_type]).reshape(*shape, 2)
        values = _polar(pairs, layout) if pixel_type == "AMP8I_PHS8I" else pairs.astype(np.float32).view(np.complex64)
    return Samples(values.reshape(shape), "SICD", channels_last=True, shadows="down")  # range grows with the row


def _polar(pairs: Array, layout: ElementTree.Element) -> Array:
    amplitudes = np.arange(256, dtype=np.float32)
    for entry in layout.iterfind("{*}AmpTable/{*}Amplitude"):
        amplitudes[int(entry.attrib["index"])] = float(entry.text or "")
    phases = np.exp(2j * np.pi * np.arange(256) / 256).astype(np.complex64)
    values: Array = amplitudes[pairs[..., 0]] * phases[pairs[..., 1]]
    return values
