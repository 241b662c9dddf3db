"""Ridge regression of scores on what each mask kept."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from masklight.arrays import Array, Floats
from masklight.estimators.estimate import Estimate

ROWS_AT_ONCE = 512


class Ridge:
    """With an intercept, for each column of `scores`, and in their precision.

    A penalty is a matrix: a multiple of the identity gives the textbook's regression.
    """

    def __init__(self, features: Array, scores: Floats, weights: Floats) -> None:
        self._features = features
        shares = (weights / weights.sum()).astype(scores.dtype)
        self._roots = np.sqrt(weights).astype(scores.dtype)[:, None]
        self._mean = np.einsum("n,nf->f", shares, features)
        self._scores = self._roots * (scores - shares @ scores)
        self._gram = np.zeros(2 * self._mean.shape, scores.dtype)
        self._moments = np.zeros((len(self._mean), scores.shape[1]), scores.dtype)
        for rows, centred in self._pieces():
            self._gram += centred.T @ centred
            self._moments += centred.T @ self._scores[rows]
        self.sum_of_squares = float(np.trace(self._gram))

    def coefficients(self, penalty: Floats) -> Floats:
        """[columns, features]"""
        return self._solve(penalty, self._moments).T

    def estimates(self, penalty: Floats, areas: Floats) -> list[Estimate]:
        """The coefficients for each column, with their errors. `areas` are the features' shares of the image.

        The variance is the HC2 sandwich's. The bias is the penalty's pull towards zero, as Bayesian ridge regression
        expects it.
        """
        inverse = self._solve(penalty, np.eye(len(self._mean), dtype=self._mean.dtype))
        coefficients = self._moments.T @ inverse
        variance = np.zeros(coefficients.shape)
        level_variance, noise = np.zeros((2, len(coefficients)))
        for rows, centred in self._pieces():
            pulls = centred @ inverse
            leverage = (pulls * centred).sum(axis=1).clip(max=0.99)
            squares = (self._scores[rows].T - coefficients @ centred.T) ** 2 / (1 - leverage)
            variance += squares @ pulls**2
            level_variance += squares @ (pulls @ areas) ** 2
            noise += squares.sum(axis=1) / len(self._scores)
        squared_bias = np.outer(noise, (inverse @ penalty * inverse).sum(axis=1))
        return list(map(Estimate, coefficients, variance, level_variance.tolist(), squared_bias))

    def _solve(self, penalty: Floats, right: Floats) -> Floats:
        factor = linalg.cho_factor((self._gram + penalty).T, overwrite_a=True, check_finite=False)
        solution: Floats = linalg.cho_solve(factor, right, check_finite=False)
        return solution

    def _pieces(self) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, len(self._scores), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            yield rows, self._roots[rows] * (self._features[rows] - self._mean)
