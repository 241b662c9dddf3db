"""Masks that cut one image of values at several levels: the metrics' masks."""

from dataclasses import dataclass

import numpy as np

from masklight.core.arrays import Array, Integers
from masklight.perturbations.masks import Masks


@dataclass(frozen=True)
class ThresholdMasks(Masks):
    """Mask n keeps the pixels whose rank is below `thresholds[n]`."""

    ranks: Integers
    thresholds: Integers

    inputs = "int32[H,W] ranks, int32[N,1,1] thresholds"
    graph = """below = Less(ranks, thresholds)
               mask = Cast<to = 1>(below)"""

    def __len__(self) -> int:
        return len(self.thresholds)

    def constants(self) -> dict[str, Array]:
        return {"ranks": self.ranks.astype(np.int32)}

    def codes(self, rows: Integers) -> dict[str, Array]:
        return {"thresholds": self.thresholds[rows].astype(np.int32).reshape(-1, 1, 1)}

    def inverted(self) -> ThresholdMasks:
        """The masks that keep what these hide."""
        return ThresholdMasks(-1 - self.ranks, -self.thresholds)
