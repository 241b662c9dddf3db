"""A map, and how far another seed would move it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from masklight.arrays import Floats, Integers


@dataclass(frozen=True)
class Estimate:
    values: Floats
    variance: Floats | float = 0.0  # of each pixel
    level_variance: float = 0.0  # of the mean over all pixels
    squared_bias: Floats | float = 0.0  # expected of each pixel; all seeds share it, and more masks remove it

    def __add__(self, independent: "Estimate") -> "Estimate":
        return Estimate(
            self.values + independent.values,
            self.variance + independent.variance,
            self.level_variance + independent.level_variance,
            self.squared_bias + independent.squared_bias,
        )

    def __mul__(self, factor: float) -> "Estimate":
        square = factor**2
        return Estimate(
            self.values * factor, self.variance * square, self.level_variance * square, self.squared_bias * square
        )

    def painted(self, labels: Integers) -> "Estimate":
        """From a value for each fragment to one for each pixel."""

        def paint(figures: Floats | float) -> Any:
            return figures.astype(np.float32).take(labels) if isinstance(figures, np.ndarray) else figures

        return Estimate(paint(self.values), paint(self.variance), self.level_variance, paint(self.squared_bias))

    @property
    def noise(self) -> float:
        """What another seed adds to the map's contrast. That ignores the level, as a correlation does."""
        return max(0, float(np.mean(self.variance)) - self.level_variance)

    @property
    def stability(self) -> float:
        """The expected correlation with a rerun: the share of the map's contrast that isn't noise."""
        contrast = float(self.values.var())
        return max(0.0, 1 - self.noise / contrast) if contrast else 0.0

    @property
    def standard_error(self) -> Floats:
        error: Floats = np.sqrt(np.broadcast_to(np.maximum(self.variance + self.squared_bias, 0), self.values.shape))
        return error
