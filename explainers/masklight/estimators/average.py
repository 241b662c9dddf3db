"""The weighted average of masks, which RISE and its descendants take."""

import numpy as np

from masklight.core.arrays import Floats
from masklight.core.call import checkpoint
from masklight.estimators.estimate import Estimate
from masklight.perturbations.masks import GROUPS, SummableMasks


def weighted_average(masks: SummableMasks, weights: Floats, unmasked: float, keep: float, *, centred: bool) -> Estimate:
    """Σ weight · mask / N or, centred, the covariance of the two. `keep` is the masks' expected value.

    Centring moves the expected map by a constant only, and removes the noise of uneven coverage. The error comes from
    how far the sums over groups of the masks differ. A run may also have missed the rare masks that score as well as
    the image itself, so one with the weight `unmasked` is allowed for.
    """
    count, groups = len(masks), min(GROUPS, len(masks))
    missed = ((unmasked - weights.mean()) / count) ** 2 * keep * (1 - keep)
    if centred:
        weights = weights - weights.mean()
    total = squares = np.zeros((1, 1))
    levels = []
    for group in range(groups):
        checkpoint()
        rows = slice(group, None, groups)
        part = masks.weighted_sum(weights, rows) - (keep * weights[rows].sum() if centred else 0)
        size = len(weights[rows])
        total, squares = total + part, squares + part**2 / size
        levels.append(part.mean() ** 2 / size)
    if groups == 1:
        return Estimate(total, total**2, 0, float(missed))
    scale = (groups - 1) * count
    variance = np.maximum(squares - total**2 / count, 0) / scale
    return Estimate(total / count, variance, (sum(levels) - total.mean() ** 2 / count) / scale, float(missed))
