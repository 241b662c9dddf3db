"""A map, and how far another seed would move it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from masklight.core.arrays import Floats, Integers

STUDENT = 2.093 / 1.96  # a variance from 20 groups of masks is itself uncertain, so its 95% interval is this much wider


def noise_share(noise: float, contrast: float) -> float:
    return max(0, noise) / contrast if contrast else 1.0


@dataclass(frozen=True)
class Estimate:
    values: Floats
    variance: Floats | float = 0.0  # of each pixel
    level_variance: float = 0.0  # of the mean over all pixels
    squared_bias: Floats | float = 0.0  # expected of each pixel; all seeds share it, and more masks remove it

    def __add__(self, independent: Estimate) -> Estimate:
        return Estimate(
            self.values + independent.values,
            self.variance + independent.variance,
            self.level_variance + independent.level_variance,
            self.squared_bias + independent.squared_bias,
        )

    def __mul__(self, factor: float) -> Estimate:
        square = factor**2
        return Estimate(
            self.values * factor, self.variance * square, self.level_variance * square, self.squared_bias * square
        )

    def painted(self, labels: Integers) -> Estimate:
        """From a value for each fragment to one for each pixel."""

        def paint(figures: Floats | float) -> Any:
            return figures.astype(np.float32).take(labels) if isinstance(figures, np.ndarray) else figures

        return Estimate(paint(self.values), paint(self.variance), self.level_variance, paint(self.squared_bias))

    @property
    def noise_share(self) -> float:
        """The share of the map's contrast that is sampling noise. As a correlation does, it ignores the level."""
        return noise_share(float(np.mean(self.variance)) - self.level_variance, float(self.values.var()))

    def with_noise_share(self, share: float) -> Estimate:
        factor = share / (self.noise_share or 1)
        return replace(self, variance=self.variance * factor, level_variance=self.level_variance * factor)

    @property
    def stability(self) -> float:
        """The expected correlation with a rerun: the share of the map's contrast that isn't noise."""
        return max(0.0, 1 - self.noise_share)

    @property
    def standard_error(self) -> Floats:
        squared = np.maximum(STUDENT**2 * self.variance + self.squared_bias, 0)
        error: Floats = np.sqrt(np.broadcast_to(squared, self.values.shape))
        return error
