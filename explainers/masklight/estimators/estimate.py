"""A map, and how far another seed would move it."""

from dataclasses import dataclass

import numpy as np

from masklight.arrays import Floats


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

    @property
    def stability(self) -> float:
        """The expected correlation with a rerun: the share of the map's contrast that isn't noise."""
        contrast = float(self.values.var())
        noise = float(np.mean(self.variance)) - self.level_variance  # a correlation ignores the level
        return float(np.clip(1 - noise / contrast, 0, 1)) if contrast else 0.0

    @property
    def standard_error(self) -> Floats:
        error: Floats = np.sqrt(np.broadcast_to(np.maximum(self.variance + self.squared_bias, 0), self.values.shape))
        return error
