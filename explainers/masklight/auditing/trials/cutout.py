"""A chip taken apart into its vehicle and its background, so that either can go with another chip's."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from masklight.core.arrays import Booleans, Floats, Size
from masklight.images.regions import CLUTTER
from masklight.images.robust import median
from masklight.metrics.ablation import ALL_OBJECTS
from masklight.perturbations.fills import Fills, FillSettings, NoClutter
from masklight.running.inputs import Inputs

LEAST_CLUTTER = 0.5  # of what the model sees; with less, the regions are likely to be wrong, or inverted


@dataclass(frozen=True, eq=False)
class Cutout:
    inputs: Inputs
    vehicle: Booleans  # the target and the shadow, with their margin
    background: Floats  # pixels, with the chip's own clutter in the vehicle's place
    level: float  # the clutter's median

    @classmethod
    def of(
        cls, inputs: Inputs, hidden: dict[str, Booleans], area: dict[str, float], fills: Fills, settings: FillSettings
    ) -> Self | None:
        """None for a chip without a vehicle, or with too little clutter."""
        if hidden and area.get(CLUTTER, 0) >= LEAST_CLUTTER:
            with contextlib.suppress(NoClutter):
                vehicle, pixels = hidden[ALL_OBJECTS], inputs.chip.pixels
                clutter = inputs.black_box.input.denormalise(fills.one("clutter", settings))
                ground = pixels.reshape(len(pixels), -1).compress(~vehicle.ravel(), axis=1)
                return cls(inputs, vehicle, np.where(vehicle, clutter, pixels), median(ground))
        return None

    def on(self, donors: Sequence[Cutout], out: Floats | None = None) -> Floats:
        """The pixels of this vehicle on each donor's background, which is brought to this chip's clutter level."""
        pixels = self.inputs.chip.pixels
        composites = np.empty((len(donors), *pixels.shape), np.float32) if out is None else out
        for composite, donor in zip(composites, donors, strict=True):
            gain = self.level / donor.level if min(self.level, donor.level) > 0 else 1
            np.multiply(_fitted(donor.background, self.inputs.size), gain, out=composite)
        clip_to_white(composites, pixels)
        np.copyto(composites, pixels, where=self.vehicle)
        return composites


def clip_to_white(altered: Floats, original: Floats) -> Floats:
    """In place. The pixels of a tensor that was sent preprocessed may lie beyond 1."""
    return altered.clip(-np.inf, max(1, float(original.max())), out=altered)


def _fitted(pixels: Floats, size: Size) -> Floats:
    """Cut or mirrored about its centre, because scaling would change the speckle's grain."""
    if pixels.shape[1:] == size:
        return pixels
    padded = np.pad(pixels, [(0, 0), *((side, side) for side in size)], "symmetric")
    top, left = ((have - want) // 2 for have, want in zip(padded.shape[1:], size, strict=True))
    return padded[:, top : top + size[0], left : left + size[1]]
