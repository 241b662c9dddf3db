"""A regression on fragments that expects neighbours to be alike, and most of the effect to lie in a few places."""

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from masklight.core.arrays import Floats
from masklight.estimators.estimate import Estimate
from masklight.estimators.regression import Ridge
from masklight.images.superpixels import Superpixels

PENALTY = 0.005  # of the masks' sum of squares, so that more masks tend to the same map
SHARED, REACH = 0.6, 1.6  # of an effect's variance, what neighbours share; and how far, in fragments
FOCUS = 0.8  # of that variance, what goes where a first fit finds effects


class FragmentEffects:
    def __init__(self, fragments: Superpixels) -> None:
        self.fragments = fragments
        self.count = count = len(fragments.areas)
        distances = cdist(fragments.centres, fragments.centres, "sqeuclidean") * count / fragments.labels.size
        self._covariance = (SHARED * np.exp(-distances / REACH**2) + (1 - SHARED) * np.eye(count)).astype(np.float32)
        self._penalty = PENALTY * linalg.inv(self._covariance, check_finite=False)

    def fit(self, kept: Floats, scores: Floats, weights: Floats, *, errors: bool) -> list[Estimate]:
        """What keeping each fragment adds to each column of `scores`."""
        if len(scores) < 2:
            return [Estimate(np.zeros(self.count))] * scores.shape[1]
        ridge = Ridge(kept, scores.astype(np.float32), weights)
        penalty = self._penalty * (ridge.sum_of_squares or 1)
        areas = self.fragments.areas
        first = ridge.estimates(penalty, areas) if errors else list(map(Estimate, ridge.coefficients(penalty)))
        nearby = np.stack([each.values for each in first]) ** 2 @ self._covariance
        relevance = np.mean([each / (each.mean() or 1) for each in nearby], axis=0)
        sizes = np.sqrt(1 - FOCUS + FOCUS * relevance)
        penalty /= np.outer(sizes, sizes)
        if not errors:
            return list(map(Estimate, ridge.coefficients(penalty)))
        # The second fit takes its focus as given, though the first one's noise chose it. So it is no surer than that.
        return [
            second.with_noise_share(max(second.noise_share, blind.noise_share))
            for blind, second in zip(first, ridge.estimates(penalty, areas), strict=True)
        ]
