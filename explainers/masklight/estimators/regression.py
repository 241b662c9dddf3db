"""Ridge regression of scores on what each mask kept."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from masklight.arrays import Array, Floats

ROWS_AT_ONCE = 512


class Ridge:
    """With an intercept, for each column of `scores`, and in their precision.

    A `relative` penalty is a share of the features' sum of squares, so more rows tend to the same coefficients.
    """

    def __init__(
        self, features: Array, scores: Floats, penalty: float, *, weights: Floats | None = None, relative: bool = False
    ) -> None:
        self._features = features
        weights = np.ones(len(scores)) if weights is None else weights
        shares = weights / weights.sum()
        self._roots = np.sqrt(weights).astype(scores.dtype)[:, None]
        self._mean = np.einsum("n,nf->f", shares, features).astype(scores.dtype)
        self._scores = self._roots * (scores - shares @ scores).astype(scores.dtype)
        gram = np.zeros(2 * self._mean.shape, scores.dtype)
        moments = np.zeros((len(gram), scores.shape[1]), scores.dtype)
        for rows, centred in self._pieces():
            gram += centred.T @ centred
            moments += centred.T @ self._scores[rows]
        self._penalty = penalty * (float(np.trace(gram)) or 1) if relative else penalty
        gram.flat[:: len(gram) + 1] += self._penalty
        self._factor = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
        self.coefficients: Floats = linalg.cho_solve(self._factor, moments, check_finite=False).T

    def errors(self, fixed: int = 0) -> list[tuple[Floats, Floats]]:
        """Two covariances for each column: from seed to seed, and that of the penalty's pull towards zero.

        The first is the HC2 sandwich, without the `fixed` first rows, which no seed changes. The second is what
        Bayesian ridge regression adds to the first.
        """
        inverse = linalg.cho_solve(self._factor, np.eye(len(self._mean), dtype=self._mean.dtype), check_finite=False)
        sampling = np.zeros((len(self.coefficients), *inverse.shape), inverse.dtype)
        squares = np.zeros(len(self.coefficients), inverse.dtype)
        for rows, centred in self._pieces():
            pulls = centred @ inverse
            leverage = (pulls * centred).sum(axis=1, keepdims=True).clip(max=0.99)
            residuals = (self._scores[rows] - centred @ self.coefficients.T) / np.sqrt(1 - leverage)
            residuals[: max(0, fixed - rows.start)] = 0
            squares += (residuals**2).sum(axis=0)
            for covariance, residual in zip(sampling, residuals.T, strict=True):
                changes = pulls * residual[:, None]
                covariance += changes.T @ changes
        shrinkage = inverse.T @ inverse * (self._penalty / len(self._scores))
        return [(covariance, square * shrinkage) for covariance, square in zip(sampling, squares, strict=True)]

    def _pieces(self) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, len(self._scores), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            yield rows, self._roots[rows] * (self._features[rows] - self._mean)
