"""Occlusion (Zeiler and Fergus, 2014): the mean drop of the score under the squares that hide each pixel."""

from math import prod
from typing import Self

import numpy as np

from masklight.core.call import checkpoint
from masklight.core.errors import InvalidInput
from masklight.core.schema import Count
from masklight.estimators.estimate import Estimate
from masklight.methods.base import Maps, MaskingOptions
from masklight.perturbations.separable import sliding_windows
from masklight.running.inputs import Inputs
from masklight.running.runner import Runner
from masklight.running.subject import Subject


class OcclusionOptions(MaskingOptions):
    patch: Count = 0  # an eighth of the shorter side
    stride: Count = 0  # a third of the patch

    def resolved(self, inputs: Inputs) -> Self:
        patch = min(self.patch or max(1, round(min(inputs.size) / 8)), max(inputs.size))
        stride = self.stride or max(1, round(patch / 3))
        if stride > patch:
            raise InvalidInput(f"stride: {stride} would skip pixels; keep it at or below the patch, {patch}")
        squares = prod(-(-max(side - patch, 0) // stride) + 1 for side in inputs.size)
        inputs.limits.check("masks", squares, "stride (squares to hide)")
        return self.model_copy(update={"patch": patch, "stride": stride})


def occlusion(subject: Subject, options: OcclusionOptions, runner: Runner) -> Maps:
    masks = sliding_windows(subject.size, options.patch, options.stride)
    scores = runner.masked([(masks, subject.fills.one(options.fill, options))], subject.read_scores)

    def sum_over_hidden(weights: np.ndarray) -> np.ndarray:
        checkpoint()
        total: np.ndarray = weights.sum() - masks.weighted_sum(weights)
        return total

    unmasked = subject.read_scores(subject.outputs[None])
    times_hidden = sum_over_hidden(np.ones(len(masks)))
    maps = [Estimate(sum_over_hidden(drops) / times_hidden) for drops in (unmasked - scores).T]
    return Maps(maps, np.vstack([scores, unmasked]))
