"""An image of any size, of which only the windows that are asked for are decoded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from masklight.core.arrays import Size, shape_text
from masklight.core.call import reserving
from masklight.core.errors import InvalidInput
from masklight.core.limits import Limits
from masklight.images.box import whole
from masklight.images.samples import Samples
from masklight_api.box import Box


@dataclass(frozen=True)
class Scene:
    size: Size
    read: Callable[[Box], Samples]  # of a box that lies inside
    channels_first: bool = False  # as it is stored
    reoriented: bool = False  # its rows and columns aren't the stored ones, which a GIS shows
    corners: tuple[tuple[float, float], ...] = ()  # longitude and latitude, clockwise from the first pixel

    def part(self, window: Box, limits: Limits) -> Samples:
        """[height, width, channels]. What lies beyond the scene's edge is no-data."""
        limits.check_shape(window.size, "image")
        inside = window.clipped(self.size)
        samples = self.read(inside)
        values = np.atleast_3d(samples.values)
        if inside == window:
            return replace(samples, values=values)
        limits.check_shape((*window.size, values.shape[2]), "image")
        rows = (inside.row_start - window.row_start, window.row_stop - inside.row_stop)
        columns = (inside.column_start - window.column_start, window.column_stop - inside.column_stop)
        with reserving(2 * prod(window.size) * (1 + values[0, 0].nbytes)):
            valid = np.pad(np.ones(inside.size, bool) if samples.valid is None else samples.valid, (rows, columns))
            return replace(samples, values=np.pad(values, (rows, columns, (0, 0)), "edge"), valid=valid)

    def all(self) -> Samples:
        return self.read(whole(self.size))


def scene_of(samples: Samples, limits: Limits, channels: int | None) -> Scene:
    """Of values that are at hand. A bare array's axes are told by the model's `channels`, or else by their lengths."""
    values = samples.values
    if values.ndim == 4 and len(values) == 1:
        values = values[0]
    if values.ndim not in (2, 3):
        raise InvalidInput(
            f"image: give one image, height×width or height×width×channels, not {shape_text(samples.values.shape)}"
        )
    most = max(channels or min(values.shape), 4)
    channels_first = values.ndim == 3 and not samples.channels_last and values.shape[0] <= most < values.shape[2]
    samples = replace(samples, values=values.transpose(1, 2, 0) if channels_first else values)

    def read(box: Box) -> Samples:
        return checked(samples.part(box), limits, "image")

    return Scene((samples.values.shape[0], samples.values.shape[1]), read, channels_first)


def checked(samples: Samples, limits: Limits, field: str) -> Samples:
    """No decoder has held an array to the limits."""
    if samples.format in ("array", "NumPy"):
        limits.check_shape(samples.values.shape, field)
        limits.check("bytes", samples.values.nbytes, field)
    return samples
