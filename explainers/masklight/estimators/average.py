"""The weighted average of masks, which RISE and its descendants take."""

from dataclasses import replace

import numpy as np

from masklight.arrays import Floats
from masklight.estimators.estimate import Estimate
from masklight.masks.base import SummableMasks

GROUPS = 20


def weighted_average(masks: SummableMasks, weights: Floats, centre_on: float | None) -> Estimate:
    """Σ weight · mask / N or, with the masks' expected value as `centre_on`, the covariance of the two.

    Centring moves the expected map by a constant only, and removes the noise of uneven coverage. The error comes from
    how far the sums over groups of the masks differ.
    """
    count, groups = len(masks), min(GROUPS, len(masks))
    if centre_on is not None:
        weights = weights - weights.mean()
    total = squares = np.zeros((1, 1))
    levels = []
    for group in range(groups):
        rows = slice(group, None, groups)
        part = masks.weighted_sum(weights, rows) - (centre_on or 0) * weights[rows].sum()
        size = len(weights[rows])
        total, squares = total + part, squares + part**2 / size
        levels.append(part.mean() ** 2 / size)
    average = Estimate(total / count)
    if groups == 1:
        return replace(average, variance=average.values**2)
    scale = (groups - 1) * count
    return replace(
        average,
        variance=np.maximum(squares - total**2 / count, 0) / scale,
        level_variance=(sum(levels) - total.mean() ** 2 / count) / scale,
    )
