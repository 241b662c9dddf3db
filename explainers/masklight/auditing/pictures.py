"""The small pictures that an audit stores and its report shows."""

import io
import math

import imagecodecs
import numpy as np
from PIL import Image

from masklight.core.arrays import Array, Floats
from masklight.images.backdrop import backdrop_of
from masklight.images.chip import Chip
from masklight.images.placement import resize
from masklight.images.regions import Regions
from masklight_api.colours import overlay

THUMBNAIL = 128  # pixels, at most


def thumbnail_and_regions(chip: Chip, regions: Regions | None) -> tuple[bytes, bytes]:
    """Of the part that the model sees: a JPEG, and a PNG with a number for each object."""
    backdrop, seen = backdrop_of(chip, regions), chip.placement.seen
    rows, columns = np.divide(backdrop.picture.shape[:2], chip.placement.image_size)
    part = np.s_[
        int(seen.row_start * rows) : math.ceil(seen.row_stop * rows),
        int(seen.column_start * columns) : math.ceil(seen.column_stop * columns),
    ]
    numbers = np.zeros(backdrop.picture.shape[:2], np.uint8) if backdrop.regions is None else backdrop.regions
    picture = backdrop.picture[part]
    grey = picture if picture.ndim == 2 else np.asarray(Image.fromarray(picture).convert("L"))
    return _jpeg(grey), bytes(imagecodecs.png_encode(_small(numbers[part], Image.Resampling.NEAREST), 1))


def encoded(picture: Floats, saliency: Floats | None = None) -> bytes:
    """A JPEG of a grey picture in 0..1, with a map over it if there is one."""
    if saliency is not None:
        colours = overlay(resize(saliency, (picture.shape[0], picture.shape[1])))
        picture = colours[..., :3] * colours[..., 3:] + picture[..., None] * (1 - colours[..., 3:])
    return _jpeg((255 * picture).round().astype(np.uint8))


def decoded(content: bytes) -> Array:
    return np.asarray(Image.open(io.BytesIO(content)))


def outline(regions: Array) -> str:
    """An SVG path along the borders between a label image's regions, in pixels."""
    runs = []
    for plane, move in ((regions, "M{1} {0}h{2}"), (regions.T, "M{0} {1}v{2}")):
        borders = np.diff(plane, axis=0, prepend=0, append=0) != 0
        ends = np.argwhere(np.diff(borders, axis=1, prepend=False, append=False)).reshape(-1, 4)
        runs += [move.format(line, start, stop - start) for line, start, _, stop in ends.tolist()]
    return "".join(runs)


def _jpeg(picture: Array) -> bytes:
    return bytes(imagecodecs.jpeg8_encode(_small(picture, Image.Resampling.BICUBIC), 85))


def _small(picture: Array, resampling: Image.Resampling) -> Array:
    if max(picture.shape) > THUMBNAIL:
        (image := Image.fromarray(picture)).thumbnail((THUMBNAIL, THUMBNAIL), resampling)
        picture = np.asarray(image)
    return np.ascontiguousarray(picture)
