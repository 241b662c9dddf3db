"""An image's values as they were stored, with what its file declares about them."""

from dataclasses import dataclass, replace

import numpy as np

from masklight.contract.keys import Direction
from masklight.core.arrays import Array, Booleans
from masklight_api.box import Box

GLANCE_SIDE = 512  # pixels, at most


@dataclass(frozen=True)
class Samples:
    values: Array
    format: str
    channels_last: bool = False  # known from the file; a bare array's axes have to be guessed
    alpha: bool | None = None  # whether the last channel is alpha; None where nothing says
    white: int | None = None  # the value of white, where the file uses fewer bits than its type has
    inverted: bool = False  # 0 is white
    no_data: float | None = None  # the stored value that marks a missing sample
    valid: Array | None = None  # [height, width], 0 where the whole pixel is missing
    scales: tuple[float, ...] = ()  # a sample of band b stands for scales[b] × its stored value + offsets[b]
    offsets: tuple[float, ...] = ()
    shadows: Direction | None = None  # where radar shadows fall

    @property
    def is_scaled(self) -> bool:
        return any(scale != 1 for scale in self.scales) or any(self.offsets)

    def part(self, box: Box) -> Samples:
        valid = None if self.valid is None else self.valid[box.slices]
        return replace(self, values=self.values[box.slices], valid=valid)

    def at_a_glance(self) -> Samples:
        """A small copy, which doesn't keep a whole scene in memory."""
        valid = None if self.valid is None else thinned(self.valid).copy()
        return replace(self, values=thinned(self.values).copy(), valid=valid)

    def without_alpha(self) -> Samples:
        """Alpha becomes a mask: a transparent pixel is a missing one."""
        if not self.alpha:
            return self
        opaque = self.values[..., -1] != 0
        valid = opaque if self.valid is None else opaque & (self.valid != 0)
        return replace(self, values=self.values[..., :-1], alpha=False, valid=valid)

    def missing(self) -> Booleans | None:
        """Of the values' shape, or None if no sample is missing."""
        missing = np.zeros((), bool) if self.no_data is None else is_no_data(self.values, self.no_data)
        if self.valid is not None:
            missing = missing | (self.valid == 0).reshape(self.valid.shape + (1,) * (self.values.ndim - 2))
        return np.broadcast_to(missing, self.values.shape) if missing.any() else None

    def empty_pixels(self) -> Booleans:
        """[height, width]: where every channel is missing."""
        missing = self.without_alpha().missing()
        return np.zeros(self.values.shape[:2], bool) if missing is None else np.asarray(missing.all(axis=2))

    def decoded(self) -> tuple[Array, Booleans | None]:
        """The values that the stored ones stand for, with 0 for those that are missing, and which those are."""
        values, missing = self.values, self.missing()
        if self.inverted:
            values = ~values if values.dtype.kind == "b" else (self.white or 1) - values
        if self.is_scaled:
            bands = values.shape[2]
            with np.errstate(over="ignore", invalid="ignore"):
                values = values * np.array(self.scales[:bands], np.float32) + np.array(self.offsets[:bands], np.float32)
        return values if missing is None else np.where(missing, values.dtype.type(0), values), missing


def thinned(plane: Array) -> Array:
    """Every so many rows and columns, so that neither exceeds `GLANCE_SIDE`."""
    step = -(-max(plane.shape[:2]) // GLANCE_SIDE)
    return plane[::step, ::step]


def is_no_data(values: Array, no_data: float) -> Booleans:
    marked: Booleans
    if np.isnan(no_data):
        marked = np.isnan(values)
    elif values.dtype.kind == "c":
        marked = is_no_data(values.real, no_data) & ((values.imag == 0) | is_no_data(values.imag, no_data))
    elif values.dtype.kind == "f" and 3.4e38 < abs(no_data) < 3.41e38:  # float32's extreme, written with few digits
        marked = np.sign(no_data) * values > np.float32(3.4e38)
    else:
        with np.errstate(over="ignore"):
            marked = values == no_data
    return marked
