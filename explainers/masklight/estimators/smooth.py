"""A regression on the cells of a grid, whose neighbours are expected to have like effects."""

import functools

import numpy as np

from masklight.arrays import Floats, Size
from masklight.estimators.estimate import Estimate
from masklight.estimators.regression import Ridge
from masklight.masks.fields import smoothing
from masklight.masks.separable import bilinear_basis

PENALTY = 0.0025
KEPT_MODES = 0.7  # along each axis; the penalty would shrink the finer ones to nothing anyway


class SmoothEffects:
    def __init__(self, cells: Size, size: Size) -> None:
        self.cells = cells
        self._rows, self._columns = map(_modes, cells)
        self._upsampling = tuple(map(bilinear_basis, cells, size))

    def features(self, masks: Floats) -> Floats:
        modes: Floats = self._rows.T @ masks @ self._columns
        return modes.reshape(len(masks), self._rows.shape[1] * self._columns.shape[1])

    def fit(self, features: Floats, scores: Floats, *, errors: bool) -> list[Estimate]:
        """The effect of each cell on each column of `scores`."""
        if len(scores) < 2:
            return [Estimate(np.zeros(self.cells))] * scores.shape[1]
        ridge = Ridge(features, scores.astype(np.float32), PENALTY, relative=True)  # which keeps it well conditioned
        maps = (
            self._rows @ ridge.coefficients.reshape(-1, self._rows.shape[1], self._columns.shape[1]) @ self._columns.T
        )
        if not errors:
            return [Estimate(values) for values in maps]
        to_cells = np.kron(self._rows, self._columns)
        to_level = to_cells.mean(axis=0)

        def by_cell(covariance: Floats) -> Floats:
            diagonal: Floats = ((to_cells @ covariance) * to_cells).sum(axis=1)
            return diagonal.reshape(self.cells)

        return [
            Estimate(values, by_cell(sampling), float(to_level @ sampling @ to_level), by_cell(shrinkage))
            for values, (sampling, shrinkage) in zip(maps, ridge.errors(), strict=True)
        ]

    def upsampled(self, effects: Estimate) -> Estimate:
        rows, columns = self._upsampling
        values, variance, squared_bias = (
            rows @ np.broadcast_to(plane, self.cells) @ columns.T
            for plane in (effects.values, effects.variance, effects.squared_bias)
        )
        return Estimate(values, variance, effects.level_variance, squared_bias)


@functools.cache
def _modes(cells: int) -> Floats:
    """[cells, modes]: the principal components of noise that is blurred over one cell."""
    vectors, sizes, _ = np.linalg.svd(smoothing(cells, 1.0))
    modes: Floats = (vectors * sizes)[:, : int(np.ceil(KEPT_MODES * cells))]
    return modes
