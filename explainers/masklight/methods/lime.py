"""LIME (Ribeiro et al., 2016): a weighted ridge regression of the score on which superpixels are kept."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from masklight.core.schema import Count
from masklight.estimators.regression import Ridge, regression_bytes
from masklight.images.superpixels import most_fragments
from masklight.methods.base import Maps, Refinement
from masklight.methods.superpixels import SuperpixelOptions
from masklight.perturbations.fragments import FragmentMasks
from masklight.perturbations.separable import random_bits
from masklight.running.inputs import Inputs
from masklight.running.runner import Runner, ScoreLog
from masklight.running.subject import Subject


class LimeOptions(SuperpixelOptions):
    masks: Count = 1000
    fragments: Annotated[int, Field(ge=1, le=2000)] = 100
    kernel_width: Annotated[float, Field(ge=0.05)] = 0.25
    ridge: Annotated[float, Field(ge=1e-6)] = 1

    def resolved(self, inputs: Inputs) -> Self:
        fragments = inputs.segments.count if inputs.segments else min(self.fragments, most_fragments(inputs.size))
        return super().resolved(inputs).model_copy(update={"fragments": fragments})

    def bytes_a_mask(self, inputs: Inputs) -> int:
        return self.fragments

    def working_bytes(self, inputs: Inputs) -> int:
        return super().working_bytes(inputs) + regression_bytes(self.fragments, inputs.target_count)


def lime(subject: Subject, options: LimeOptions, runner: Runner) -> Refinement[LimeOptions]:
    log, fill = ScoreLog(runner, subject.read_scores), subject.fills.for_sampling(options.fill, options)
    fragments = subject.segments.fragments if subject.segments else options.segment(subject, options.fragments)
    count = len(fragments.areas)
    while True:
        kept = random_bits(options.rng(), options.masks, count, options.keep_probability)
        kept[0] = True  # the image itself anchors the fit
        (scores,) = log.extend_to((FragmentMasks(kept, fragments.labels), fill))

        cosine_distance = 1 - np.sqrt(kept.mean(axis=1))  # from the mask that keeps everything
        closeness = np.exp(-0.5 * (cosine_distance / options.kernel_width) ** 2)
        effects = Ridge(kept, scores, closeness).estimates(options.ridge * np.eye(count), fragments.areas)
        options = yield Maps([each.painted(fragments.labels) for each in effects], scores, effects=effects)
