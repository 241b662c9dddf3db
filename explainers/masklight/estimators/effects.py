"""A regression on fragments that expects neighbours to be alike, and most of the effect to lie in a few places."""

from collections.abc import Sequence

import numpy as np

from masklight.core.arrays import Floats, Integers
from masklight.estimators.estimate import Estimate, noise_share
from masklight.estimators.regression import Ridge
from masklight.images.filters import smoothed
from masklight.images.scale import full_size
from masklight.images.superpixels import Superpixels
from masklight_api import Box

REACH = 1.3  # how far neighbours are alike, in fragments
FIRST_PENALTY = 0.2  # of a fragment's sum of squares over the masks
SPECK = 0.7  # under this share of the mean area, a fragment is expected to have less effect
# The second fit expects an effect's variance to be so many times the noise's, and so much of the first fit's nearby.
OF_NOISE, OF_FIRST_FIT = 0.25, 0.8
FAR = 0.1  # of the variance that is expected of an effect within a detection's box
BY_CHANCE = 1.0  # times the noise's variance, which a first fit shows where there is no effect


class FragmentEffects:
    def __init__(self, fragments: Superpixels, shared: float, boxes: Sequence[Box] = ()) -> None:
        """`shared` is the part of an effect's variance that neighbours have in common.

        With `boxes`, each column of scores has one, outside which it is expected to depend on less.
        """
        self.fragments = fragments
        self.count = count = len(fragments.areas)
        pixels = fragments.areas * fragments.labels.size
        # Paciorek's kernel, which stays positive definite where each fragment has a reach of its own.
        means = np.add.outer(pixels, pixels) / 2
        distances = sum(np.subtract.outer(axis, axis) ** 2 for axis in fragments.centres.T) / means
        nearness = np.sqrt(np.outer(pixels, pixels)) / means * np.exp(-distances / REACH**2)
        covariance = (shared * nearness + (1 - shared) * np.eye(count)).astype(np.float32)
        self.mixing: Floats = np.linalg.cholesky(covariance, upper=True)  # which gives noise that covariance
        self._precision = np.linalg.inv(covariance)
        self._neighbours = covariance / covariance.sum(axis=0)
        self._expected = np.minimum(1, count * fragments.areas / SPECK).astype(np.float32)
        self._by_box = [_expected_round(box, fragments) for box in boxes]

    def fit(self, kept: Floats, scores: Floats, *, errors: bool) -> list[Estimate]:
        """What keeping each fragment adds to each column of `scores`."""
        if len(scores) < 2:
            return [Estimate(np.zeros(self.count))] * scores.shape[1]
        ridge = Ridge(kept, scores.astype(np.float32), np.ones(len(kept)))
        if not self._by_box:
            return self._fit(ridge, kept, scores, self._expected, errors=errors)
        fits = (
            self._fit(ridge.only(column), kept, scores[:, [column]], expected, errors=errors)
            for column, expected in enumerate(self._by_box)
        )
        return [estimate for (estimate,) in fits]

    def _fit(self, ridge: Ridge, kept: Floats, scores: Floats, expected: Floats, *, errors: bool) -> list[Estimate]:
        squares = (ridge.sum_of_squares or 1) / self.count

        def penalty(variances: Floats) -> Floats:
            sizes = np.sqrt(variances, dtype=np.float32)
            scaled: Floats = squares * self._precision / np.outer(sizes, sizes)
            return scaled

        first = ridge.coefficients(penalty(expected / FIRST_PENALTY))
        # The variance that the scores' scatter gives one effect. Residuals understate it where masks are few.
        noise = (scores - kept @ first.T).var(axis=0) * (1 + self.count / len(kept)) / squares
        strength = (first**2 / np.where(noise > 0, noise, 1)[:, None]).mean(axis=0) @ self._neighbours
        second = penalty(OF_NOISE * expected + OF_FIRST_FIT * np.maximum(strength - BY_CHANCE, 0))
        if errors:
            return ridge.estimates(second, np.full(self.count, 1 / self.fragments.labels.size))
        return list(map(Estimate, ridge.coefficients(second)))


def _expected_round(box: Box, fragments: Superpixels) -> Floats:
    rows, columns = fragments.centres.T
    inside = (
        (box.row_start <= rows) & (rows < box.row_stop) & (box.column_start <= columns) & (columns < box.column_stop)
    )
    usual = fragments.areas[inside].mean() if inside.any() else fragments.areas.mean()
    expected: Floats = np.minimum(1, fragments.areas / usual / SPECK) * np.where(inside, 1, FAR)
    return expected.astype(np.float32)


def share_within(groups: Integers, areas: Floats, effects: Floats) -> float:
    """The share of a map's variance that lies within groups of its fragments."""
    density, of_groups = effects / areas, np.bincount(groups, effects) / np.bincount(groups, areas)
    whole = areas @ (density - effects.sum()) ** 2
    return float(areas @ (density - of_groups[groups]) ** 2 / whole) if whole else 0


def spread_over(fragments: Superpixels, effects: Estimate, smoothing: float = 0, share: float = 0) -> Estimate:
    """Each effect is shared among its fragment's pixels, so that the sum over a region is that region's effect.

    That `share` of the map is smoothed, by `smoothing` pixels.
    """
    pixels = fragments.areas * fragments.labels.size

    def paint(figures: Floats) -> Floats:
        blocks = (figures / pixels).astype(np.float32).take(fragments.coarse)
        if share:  # not mirrored, which would pull peaks to the picture's edge
            blocks += share * (smoothed(blocks, smoothing, "constant") - blocks)
        return full_size(blocks, fragments.step, fragments.size)

    def paint_squares(squares: Floats | float) -> Floats:
        return paint(np.sqrt(np.broadcast_to(squares, effects.values.shape).clip(0))) ** 2

    variance, squared_bias = paint_squares(effects.variance), paint_squares(effects.squared_bias)
    painted = Estimate(paint(effects.values), variance, effects.level_variance, squared_bias)
    # Smoothing averages neighbours' errors as it does their values, which smoothing the deviations doesn't show.
    return painted.with_noise_share(_unsmoothed_noise_share(effects, fragments.areas, pixels)) if share else painted


def _unsmoothed_noise_share(effects: Estimate, areas: Floats, pixels: Floats) -> float:
    density = effects.values / pixels
    contrast = areas @ (density - areas @ density) ** 2
    return noise_share(float(areas @ (effects.variance / pixels**2)) - effects.level_variance, float(contrast))
