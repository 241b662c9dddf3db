"""TIFF and GeoTIFF files, with the tags in which GDAL says what their values mean."""

import itertools
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import numpy as np

from masklight.core.arrays import Array
from masklight.core.errors import InvalidInput
from masklight.core.limits import Limits
from masklight.images.formats.decoding import Stored, as_stored, decoding, mapped, opened, upright
from masklight.images.formats.tiff_blocks import read_window
from masklight.images.samples import Samples, is_no_data
from masklight.images.scene import Scene
from masklight_api import Box

if TYPE_CHECKING:
    import tifffile

MOST_PAGES = 256
LONGEST_METADATA = 2**20
REDUCED, MASK = 1, 4  # the bits of NewSubfileType
JPEG = 7
ALPHAS = ((1,), (2,))  # in ExtraSamples
COLOURS = ["red", "green", "blue"]


def read_tiff(stored: Stored, limits: Limits) -> Scene:
    import tifffile

    with opened(stored) as file, tifffile.TiffFile(file) as tiff:
        pages: list[Any] = list(itertools.islice(tiff.pages, MOST_PAGES + 1))
        if len(pages) > MOST_PAGES:
            raise InvalidInput(f"it has over {MOST_PAGES} pages; save the one image alone")
        series = next(
            (each for each in tiff.series if not each.keyframe.subfiletype & (REDUCED | MASK)), tiff.series[0]
        )
        frames: list[Any] = list(series)
        page, axes = series.keyframe, [series.axes.index(axis) for axis in "YX"]
        kind = tifffile.PHOTOMETRIC(page.photometric).name
        kind = "RGB" if kind == "YCBCR" and page.compression == JPEG else kind
        if kind not in ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE"):
            raise InvalidInput(f"its colour space is {kind}; save it as grey or RGB")
        if not all(page.databytecounts) and not page.tags.get("GDAL_NODATA") and not page.is_geotiff:
            raise InvalidInput("some of its pixel data is missing")  # only GDAL leaves blocks out on purpose
        if sum(side > 1 for axis, side in enumerate(series.shape) if axis not in axes) > 1:
            raise InvalidInput(f"it holds several images with several channels each (axes {series.axes})")
        height, width = (series.shape[axis] for axis in axes)
        masks = [each for each in pages if getattr(each, "subfiletype", 0) == MASK and each.shape == (height, width)]
        # tifffile reads these on first use, for which the file must be open.
        tags = {name: page.tags.valueof(name) for name in ("GDAL_NODATA", "GDAL_METADATA", "ColorMap", "Orientation")}
        offset, dtype = series.dataoffset, series.dtype.newbyteorder(tiff.byteorder)
        for each in (*frames, *masks[:1]):
            _ = each.keyframe.decode
    orientation = tags["Orientation"]
    size = (width, height) if orientation in (5, 6, 7, 8) else (height, width)

    def values_in(box: Box) -> Array:
        if offset is not None:  # uncompressed, and in one piece
            return np.moveaxis(mapped(stored, offset, dtype, series.shape), axes, [0, 1])[box.slices].astype(
                series.dtype
            )
        windows = [read_window(stored, frame, box, limits) for frame in frames]
        return np.moveaxis(np.stack(windows) if len(windows) > 1 else windows[0], [-3, -2], [0, 1])

    def read(window: Box) -> Samples:
        box, bands = as_stored(window, size, orientation), series.size // (height * width)
        with decoding((*box.size, bands), dtype.itemsize + 4 * (kind == "PALETTE"), limits):
            valid = read_window(stored, masks[0], box, limits).reshape(box.size) if masks else None
            samples = _as_declared(values_in(box).reshape(*box.size, bands), valid, page, tags, kind)
        valid = None if samples.valid is None else upright(samples.valid, orientation)
        return replace(samples, values=upright(samples.values, orientation), valid=valid)

    return Scene(size, read, reoriented=orientation in range(2, 9))


def _as_declared(
    values: Array, valid: Array | None, page: tifffile.TiffPage, tags: dict[str, Any], kind: str
) -> Samples:
    no_data, palette = _no_data(tags["GDAL_NODATA"] or ""), tags["ColorMap"]
    alpha = page.extrasamples[-1:] in ALPHAS
    if kind in ("RGB", "PALETTE") and no_data is not None:  # a colour is missing only if all its parts are
        present = np.asarray(~is_no_data(values[..., : 3 if kind == "RGB" else 1], no_data).all(axis=2))
        valid, no_data = present if valid is None else present & (valid != 0), None
    if kind == "PALETTE" and palette is not None:
        if alpha:
            valid = Samples(values, "TIFF", alpha=True, valid=valid).without_alpha().valid
        # Writers widen 8-bit colours by 256 or by 257, or not at all.
        colours = (palette.T >> (8 if palette.max() > 255 else 0)).astype(np.uint8)
        return Samples(colours[values[..., 0].astype(np.uint16)], "TIFF", channels_last=True, alpha=False, valid=valid)
    if kind == "MINISWHITE" and values.dtype.kind in "ic":
        raise InvalidInput(
            f"it says that 0 is white, which leaves the black of {values.dtype} unknown; save it as grey"
        )

    bands = _band_metadata(tags["GDAL_METADATA"], values.shape[2])
    colours_named = [band.get("colorinterp", "").lower() for band in bands]
    if sorted(colours_named[:3]) == sorted(COLOURS):
        order = [*map(colours_named.index, COLOURS), *range(3, len(bands))]
        values, bands = values[..., order], [bands[index] for index in order]
    return Samples(
        values,
        "TIFF",
        channels_last=True,
        alpha=alpha or colours_named[1:][-1:] == ["alpha"],
        white=2**page.bitspersample - 1 if values.dtype.kind == "u" else None,
        inverted=kind == "MINISWHITE",
        no_data=no_data,
        valid=valid,
        scales=tuple(float(band.get("scale", 1)) for band in bands),
        offsets=tuple(float(band.get("offset", 0)) for band in bands),
    )


def _no_data(text: str) -> float | None:
    text = text.strip().lower().replace(",", ".")
    if windows := re.fullmatch(r"([+-]?)1\.#(inf|qnan|snan|ind)0*", text):  # as its C library prints them
        return float(f"{windows[1]}inf" if windows[2] == "inf" else "nan")
    return None if text in ("", "none") else float(text)


def _band_metadata(xml: str | None, count: int) -> list[dict[str, str]]:
    """For each band, GDAL's items by their role."""
    if count > MOST_PAGES:
        raise InvalidInput(f"it has {count:,} bands, and at most {MOST_PAGES} are read")
    if len(xml or "") > LONGEST_METADATA:
        raise InvalidInput(f"its GDAL_METADATA tag is over {LONGEST_METADATA:,} bytes long")
    bands: list[dict[str, str]] = [{} for _ in range(count)]
    if not xml or not re.search(r"\brole\s*=", xml):  # nothing else in it matters, so it needn't be valid XML
        return bands
    for item in ElementTree.fromstring(xml).iterfind("Item[@role][@sample]"):
        if 0 <= (band := int(item.attrib["sample"])) < count:
            bands[band][item.attrib["role"]] = item.text or ""
    return bands
