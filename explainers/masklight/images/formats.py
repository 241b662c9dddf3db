"""Image files, recognised by their content. Each reader checks the limits on the header, before it decodes."""

import io
import os
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import ImageOps, JpegImagePlugin, PngImagePlugin

from masklight.arrays import Array
from masklight.errors import InvalidInput, LimitExceeded
from masklight.images.mstar import read_mstar
from masklight.images.samples import Samples
from masklight.limits import Limits

Source = Array | bytes | str | os.PathLike[str]


def read_png(content: bytes, limits: Limits) -> Samples:
    import imagecodecs  # Pillow would reduce 16-bit colour to 8 bits

    limits.check_shape(PngImagePlugin.PngImageFile(io.BytesIO(content)).size, "image")
    values = imagecodecs.png_decode(content)
    return Samples(values, "PNG", channels_last=True, alpha=values.shape[2:] in ((2,), (4,)))


def read_jpeg(content: bytes, limits: Limits) -> Samples:
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(content))
    limits.check_shape(image.size, "image")
    ImageOps.exif_transpose(image, in_place=True)
    values = np.asarray(image if image.mode == "L" else image.convert("RGB"))
    return Samples(values, "JPEG", channels_last=True, alpha=False)


def read_tiff(content: bytes, limits: Limits) -> Samples:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        series = tiff.series[0]
        page = series.keyframe
        limits.check_shape(series.shape, "image")
        limits.check_shape(page.chunks, "image (one tile)")
        kind = tifffile.PHOTOMETRIC(page.photometric).name
        if kind not in ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE") and not (
            kind == "YCBCR" and page.compression == 7
        ):
            raise InvalidInput(f"its colour space is {kind}; save it as grey or RGB")
        if not all(page.databytecounts) and not page.tags.get("GDAL_NODATA") and not page.is_geotiff:
            raise InvalidInput("some of its pixel data is missing")  # only GDAL leaves blocks out on purpose
        values = series.asarray(maxworkers=1)
        values = np.moveaxis(values, [series.axes.index("Y"), series.axes.index("X")], [0, 1])
        if sum(side > 1 for side in values.shape[2:]) > 1:
            raise InvalidInput(f"it holds several images with several channels each (axes {series.axes})")
        values = values.reshape(*values.shape[:2], -1)
        if kind == "PALETTE" and page.colormap is not None:
            # Writers widen 8-bit colours by 256 or by 257, or not at all.
            colours = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
            return Samples(colours[values[..., 0].astype(np.intp)], "TIFF", channels_last=True, alpha=False)
        white = 2**page.bitspersample - 1 if values.dtype.kind == "u" else None
        if kind == "MINISWHITE" and values.dtype.kind in "ub":
            values = ~values if white is None else white - values
        alpha = page.extrasamples[-1:] in ((tifffile.EXTRASAMPLE.ASSOCALPHA,), (tifffile.EXTRASAMPLE.UNASSALPHA,))
        return Samples(values, "TIFF", channels_last=True, alpha=alpha, white=white)


def read_npy(content: bytes, limits: Limits) -> Samples:
    file = io.BytesIO(content)
    first_version = np.lib.format.read_magic(file) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0)(
        file
    )
    limits.check_shape(shape, "image")
    if dtype.kind not in "buifc":
        raise InvalidInput(f"it holds {dtype}, not numbers")
    return Samples(np.load(io.BytesIO(content), allow_pickle=False), "NumPy")


def read_sicd(content: bytes, limits: Limits) -> Samples:
    from sarkit import sicd

    try:
        reader = sicd.NitfReader(io.BytesIO(content))
        xml = reader.metadata.xmltree
        sicd.VERSION_INFO[xml.getroot().nsmap[xml.getroot().prefix]]
    except Exception:
        versions = ", ".join(name.removeprefix("urn:SICD:") for name in sicd.VERSION_INFO)
        product = re.search(rb"urn:(SI[CD]D):([\d.]+)", content)
        found = b" ".join(product.groups()).decode() if product else "neither SICD nor SIDD"
        raise InvalidInput(f"it says it is {found}, and only whole SICD files of {versions} are read") from None
    limits.check_shape(tuple(int(xml.findtext(f"{{*}}ImageData/{{*}}Num{axis}")) for axis in ("Rows", "Cols")), "image")
    values = reader.read_image()
    if values.dtype.names == ("real", "imag"):
        values = values["real"].astype(np.float32) + 1j * values["imag"].astype(np.float32)
    elif values.dtype.names == ("amp", "phase"):
        table = sicd.XmlHelper(xml).load("{*}ImageData/{*}AmpTable")
        amplitude = values["amp"] if table is None else table[values["amp"]]
        values = amplitude * np.exp(2j * np.pi * values["phase"] / 256)
    return Samples(values, "SICD", channels_last=True)


FORMATS: dict[str, tuple[bytes, Callable[[bytes, Limits], Samples]]] = {
    "PNG": (rb"\x89PNG", read_png),
    "JPEG": (rb"\xff\xd8\xff", read_jpeg),
    "TIFF": (rb"II[*+]\x00|MM\x00[*+]", read_tiff),
    "NumPy": (rb"\x93NUMPY", read_npy),
    "MSTAR": (rb"\s{0,8}\[PhoenixHeader", read_mstar),
    "NITF": (rb"NITF|NSIF", read_sicd),
}


def read_content(source: bytes | str | os.PathLike[str], limits: Limits, field: str) -> bytes:
    if isinstance(source, bytes):
        limits.check("bytes", len(source), field)
        return source
    try:
        limits.check("bytes", Path(source).stat().st_size, field)
        return Path(source).read_bytes()
    except OSError as failure:
        raise InvalidInput(f"{field}: can't read {os.fspath(source)}: {failure.strerror}") from None


def read_samples(source: Source, limits: Limits, field: str = "image") -> Samples:
    """An array, a file's path or a file's bytes. `field` names it in errors."""
    if isinstance(source, bytes | str | os.PathLike):
        samples = _decode(read_content(source, limits, field), limits, field)
    else:
        samples = Samples(np.asarray(source), "array")
        limits.check_shape(samples.values.shape, field)
        limits.check("bytes", samples.values.nbytes, field)
    if samples.values.dtype.kind not in "buifc":
        raise InvalidInput(f"{field}: give an array of numbers or a file, not {samples.values.dtype} values")
    if not samples.values.size:
        raise InvalidInput(f"{field}: it has no pixels")
    return samples


def _decode(content: bytes, limits: Limits, field: str) -> Samples:
    for name, (signature, read) in FORMATS.items():
        if re.match(signature, content):
            try:
                return read(content, limits)
            except LimitExceeded:
                raise
            except Exception as failure:  # decoders meet a damaged file with any kind of error
                raise InvalidInput(f"{field}: can't read this {name} file: {failure!s:.300}") from failure
    raise InvalidInput(
        f"{field}: {'not a PNG, JPEG, TIFF, .npy, MSTAR or SICD file' if content else 'the file is empty'}"
    )
