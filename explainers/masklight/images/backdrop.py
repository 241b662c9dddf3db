"""An image as a person should see it under a map."""

import numpy as np

from masklight.core.arrays import Array
from masklight.images.chip import Chip
from masklight.images.regions import Regions
from masklight.images.samples import Samples, thinned
from masklight_api import Backdrop

MOST_OUTLINES = 255


def backdrop_of(chip: Chip, regions: Regions | None) -> Backdrop:
    picture = _picture(chip.glance, in_colour=chip.has_colours)
    if not regions:
        return Backdrop(picture, None, [], chip.window)
    names, numbers = regions.objects[:MOST_OUTLINES], np.zeros(picture.shape[:2], np.uint8)
    for number, name in enumerate(names, 1):
        numbers[thinned(regions.masks[name])] = number
    return Backdrop(picture, numbers, names, chip.window)


def _picture(samples: Samples, *, in_colour: bool) -> Array:
    """uint8: [height, width] or [height, width, 3]."""
    values, missing = samples.without_alpha().decoded()
    in_colour = in_colour and values.shape[2] in (3, 4)
    if values.dtype == np.uint8 and (in_colour or values.shape[2] == 1):
        return values[..., :3] if in_colour else values[..., 0]
    unknown = ~np.isfinite(values) if missing is None else missing | ~np.isfinite(values)
    shown = np.where(unknown, values.dtype.type(0), values)
    if values.dtype.kind == "c":
        shown = np.sqrt(np.abs(shown))  # quarter power, the usual way to look at SAR
    shown = shown[..., :3].astype(np.float64) if in_colour else shown.mean(axis=2, dtype=np.float64)
    known = ~unknown.all(axis=2)
    ordered = np.sort(shown[known][:: 1 + known.size // 2**14], axis=None) if known.any() else np.zeros(1)
    low, high = ordered[0], ordered[int(0.999 * len(ordered))]  # a few bright scatterers would darken all else
    picture: Array = (255 * ((shown - low) / ((high - low) or 1)).clip(0, 1)).astype(np.uint8)
    picture[~known] = 0
    return picture
