"""Ridge regression of scores on what each mask kept."""

import copy
from collections.abc import Iterator
from typing import Self

import numpy as np

from masklight.core.arrays import Array, Floats
from masklight.core.call import checkpoint
from masklight.core.errors import InvalidInput
from masklight.estimators.estimate import Estimate
from masklight.perturbations.masks import GROUPS

ROWS_AT_ONCE = 512


def regression_bytes(features: int, columns: int) -> int:
    """An upper estimate. SLIC may return half as many fragments again as it was asked for."""
    most = 3 * features // 2
    return 64 * most * (most + ROWS_AT_ONCE) + 32 * columns * GROUPS * (most + ROWS_AT_ONCE)


class Ridge:
    """With an intercept, for each column of `scores`, and in their precision.

    A penalty is a matrix: a multiple of the identity gives the textbook's regression.
    """

    def __init__(self, features: Array, scores: Floats, weights: Floats) -> None:
        self._features = features
        self._shares = shares = (weights / weights.sum()).astype(scores.dtype)
        self._roots = np.sqrt(weights).astype(scores.dtype)[:, None]
        self._mean = np.einsum("n,nf->f", shares, features) if features.dtype == bool else shares @ features
        self._scores = self._roots * (scores - shares @ scores)
        self._gram = np.zeros(2 * self._mean.shape, scores.dtype)
        self._moments = np.zeros((len(self._mean), scores.shape[1]), scores.dtype)
        for rows, centred in self._pieces():
            self._gram += centred.T @ centred
            self._moments += centred.T @ self._scores[rows]
        self.sum_of_squares = float(np.trace(self._gram))

    def only(self, column: int) -> Self:
        """For one column of the scores, which can then have a penalty of its own."""
        single = copy.copy(self)
        single._scores, single._moments = self._scores[:, [column]], self._moments[:, [column]]
        return single

    def coefficients(self, penalty: Floats) -> Floats:
        """[columns, features]"""
        return self._solve(penalty, self._moments).T

    def estimates(self, penalty: Floats, shares: Floats) -> list[Estimate]:
        """The coefficients for each column, with their errors. `shares` turn them into the map's mean.

        The variance is the jackknife's: how far leaving a mask out would move the coefficients, summed within each
        group of masks. Unlike the residuals, that doesn't vanish when there are so few masks that the fit is exact.
        The bias is the penalty's pull towards zero, as Bayesian ridge regression expects it.
        """
        count = len(self._scores)
        inverse = self._solve(penalty, np.eye(len(self._mean), dtype=self._mean.dtype))
        coefficients = self._moments.T @ inverse
        shifts = np.zeros((len(coefficients), min(GROUPS, count), len(self._mean)))
        noise = np.zeros(len(coefficients))
        for rows, centred in self._pieces():
            pulls = centred @ inverse
            freedom = (1 - self._shares[rows] - (pulls * centred).sum(axis=1)).clip(1e-9)  # 1 − leverage
            residuals = self._scores[rows].T - coefficients @ centred.T
            members = np.arange(count)[rows] % GROUPS == np.arange(shifts.shape[1])[:, None]
            shifts += (members * (residuals / freedom)[:, None]) @ pulls
            noise += (residuals**2 / freedom).sum(axis=1) / count
        shifts -= shifts.mean(axis=1, keepdims=True)
        variance, level_variance = (shifts**2).sum(axis=1), ((shifts @ shares) ** 2).sum(axis=1)
        squared_bias = np.outer(noise, (inverse @ penalty * inverse).sum(axis=1))
        return list(map(Estimate, coefficients, variance, level_variance.tolist(), squared_bias, strict=True))

    def _solve(self, penalty: Floats, right: Floats) -> Floats:
        checkpoint()
        try:
            solution: Floats = np.linalg.solve(self._gram + penalty, right)
        except np.linalg.LinAlgError:
            raise InvalidInput(
                "the regression has no solution; use more masks, fewer fragments or a larger ridge"
            ) from None
        return solution.astype(self._gram.dtype, copy=False)

    def _pieces(self) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, len(self._scores), ROWS_AT_ONCE):
            checkpoint()
            rows = slice(start, start + ROWS_AT_ONCE)
            yield rows, self._roots[rows] * (self._features[rows] - self._mean)
