"""Occlusion (Zeiler and Fergus, 2014): the mean drop of the score under the squares that hide each pixel."""

from math import prod
from typing import Self

import numpy as np

from masklight.case import Case
from masklight.errors import InvalidInput
from masklight.estimators.estimate import Estimate
from masklight.masks.separable import sliding_windows
from masklight.methods.base import Maps, MaskingOptions
from masklight.runtime.call import checkpoint
from masklight.schema import Count


class OcclusionOptions(MaskingOptions):
    patch: Count = 0  # an eighth of the shorter side
    stride: Count = 0  # a third of the patch

    def resolved(self, case: Case) -> Self:
        patch = min(self.patch or max(1, round(min(case.size) / 8)), max(case.size))
        stride = self.stride or max(1, round(patch / 3))
        if stride > patch:
            raise InvalidInput(f"stride: {stride} would skip pixels; keep it at or below the patch, {patch}")
        squares = prod(-(-max(side - patch, 0) // stride) + 1 for side in case.size)
        case.limits.check("masks", squares, "stride (squares to hide)")
        return self.model_copy(update={"patch": patch, "stride": stride})


def occlusion(case: Case, options: OcclusionOptions) -> Maps:
    masks = sliding_windows(case.size, options.patch, options.stride)
    scores = case.masked_scores((masks, case.fill(options.fill, options)))

    def sum_over_hidden(weights: np.ndarray) -> np.ndarray:
        checkpoint()
        total: np.ndarray = weights.sum() - masks.weighted_sum(weights)
        return total

    times_hidden = sum_over_hidden(np.ones(len(masks)))
    maps = [Estimate(sum_over_hidden(drops) / times_hidden) for drops in (case.scores - scores).T]
    return Maps(maps, np.vstack([scores, case.scores]))
