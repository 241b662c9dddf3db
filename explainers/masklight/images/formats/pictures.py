"""PNG and JPEG files."""

import io

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from masklight.core.arrays import Array
from masklight.core.errors import LimitExceeded
from masklight.core.limits import Limits
from masklight.images.formats.decoding import decoding, upright
from masklight.images.samples import Samples

PNG_BIT_DEPTH, PNG_COLOUR_TYPE = 24, 25  # their places in the file
WITH_PALETTE = 3


def read_png(content: bytes, limits: Limits) -> Samples:
    """Not decoded by Pillow, which would reduce 16-bit colour to 8 bits."""
    image = PngImagePlugin.PngImageFile(io.BytesIO(content))
    bands = 1 if image.mode in ("1", "L", "I;16") and "transparency" not in image.info else 4
    with decoding(image.size, bands * -(-content[PNG_BIT_DEPTH] // 8), limits):
        values = upright(imagecodecs.png_decode(content), _png_orientation(image, content))
    return Samples(values, "PNG", channels_last=True, alpha=values.shape[2:] in ((2,), (4,)))


def read_palette_indices(content: bytes) -> Array | None:
    """None for a PNG file without a palette."""
    if content[PNG_COLOUR_TYPE] != WITH_PALETTE:
        return None
    image = PngImagePlugin.PngImageFile(io.BytesIO(content))
    return upright(np.asarray(image), _png_orientation(image, content))


def _png_orientation(image: PngImagePlugin.PngImageFile, content: bytes) -> object:
    # Pillow decodes the whole file in search of an EXIF chunk after the pixels, so spare it that where there is none.
    exif = image.getexif() if b"eXIf" in content else Image.Image.getexif(image)
    return exif.get(ExifTags.Base.Orientation)


def read_jpeg(content: bytes, limits: Limits) -> Samples:
    try:
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(content))
    except Image.DecompressionBombError as failure:  # Pillow's own limit, which is far above the default here
        raise LimitExceeded(f"image: {failure} Save it as a tiled TIFF, and give a window") from None
    with decoding(image.size, 2 if image.mode == "L" else 6, limits):  # a progressive file's coefficients take 16 bits
        values = np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return Samples(upright(values, orientation), "JPEG", channels_last=True, alpha=False)
