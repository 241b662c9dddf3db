"""A few masks that are given pixel by pixel."""

from dataclasses import dataclass

import numpy as np

from masklight.core.arrays import Array, Integers
from masklight.perturbations.masks import Masks


@dataclass(frozen=True)
class DenseMasks(Masks):
    values: Array

    inputs = "float[N,H,W] values"
    graph = "mask = Identity(values)"

    def __len__(self) -> int:
        return len(self.values)

    def constants(self) -> dict[str, Array]:
        return {}

    def codes(self, rows: Integers) -> dict[str, Array]:
        return {"values": self.values[rows].astype(np.float32)}
