"""An image as a person should see it, and a map's colours over it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from masklight import Limits
from masklight.arrays import Floats, Size
from masklight.images.box import Box
from masklight.images.formats import Source, read_samples
from masklight.images.pixels import Notes, channels_last

ALREADY_CHECKED = Limits(pixels=2**62, bytes=2**62)  # by the server that explained the image


def read_picture(
    image: Source, size: Size, window: Mapping[str, int] | None = None, input: str | None = None
) -> Floats:
    """[height, width] or [height, width, 3] in 0..1, for an image whose map has this size."""
    samples = read_samples(image, ALREADY_CHECKED)
    values = samples.values
    if values.squeeze().ndim <= 1 and not window:  # a flat model input
        values = values.reshape(*size, -1) if values.size == size[0] * size[1] else np.zeros((*size, 1))
    else:
        values = channels_last(samples, min(values.shape[-3:]) if values.ndim > 2 else 1, Notes())
    samples = replace(samples, values=values).without_alpha()
    values, missing = (samples.part(Box(**window)) if window else samples).decoded()
    unknown = ~np.isfinite(values) if missing is None else missing | ~np.isfinite(values)
    shown = values = np.where(unknown, values.dtype.type(0), values)
    if values.dtype.kind == "c":
        shown = np.sqrt(np.abs(values))  # quarter power, the usual way to look at SAR
    # Only pixels have a known red, green and blue.
    in_colour = values.dtype.kind != "c" and input in (None, "pixels") and shown.shape[2] in (3, 4)
    shown = shown[..., :3].astype(np.float64) if in_colour else shown.mean(axis=2, dtype=np.float64)
    known = ~unknown.all(axis=2)
    low, high = (0, 255) if values.dtype == np.uint8 else np.percentile(shown[known], [0, 99.9])
    picture: Floats = ((shown - low) / ((high - low) or 1)).clip(0, 1)
    picture[~known] = 0
    return picture


def overlay(saliency: Floats) -> Floats:
    """RGBA: red for, blue against, and clear at zero."""
    scaled = saliency / (np.abs(saliency).max() or 1)
    strength = np.abs(scaled)
    return np.stack([1 + np.minimum(scaled, 0), 1 - strength, 1 - np.maximum(scaled, 0), 0.8 * strength**0.75], axis=-1)
