"""LIME (Ribeiro et al., 2016): a weighted ridge regression of the score on which superpixels are kept."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from masklight.case import Case
from masklight.estimators.regression import Ridge, regression_bytes
from masklight.images.superpixels import most_fragments
from masklight.masks.fragments import FragmentMasks
from masklight.masks.separable import random_bits
from masklight.methods.base import Maps
from masklight.methods.superpixels import SuperpixelOptions
from masklight.schema import Count


class LimeOptions(SuperpixelOptions):
    masks: Count = 1000
    fragments: Annotated[int, Field(ge=1, le=2000)] = 100
    kernel_width: Annotated[float, Field(ge=0.05)] = 0.25
    ridge: Annotated[float, Field(ge=1e-6)] = 1

    def resolved(self, case: Case) -> Self:
        fragments = min(self.fragments, most_fragments(case.size))
        return super().resolved(case).model_copy(update={"fragments": fragments})

    def bytes_a_mask(self, case: Case) -> int:
        return self.fragments

    def working_bytes(self, case: Case) -> int:
        return super().working_bytes(case) + regression_bytes(self.fragments, len(case.targets))


def lime(case: Case, options: LimeOptions) -> Maps:
    fragments = options.segment(case, options.fragments)
    count = len(fragments.areas)
    kept = random_bits(options.rng(), options.masks, count, options.keep_probability)
    kept[0] = True  # the image itself anchors the fit
    scores = case.sampled_scores(FragmentMasks(kept, fragments.labels), case.fill_for_sampling(options.fill, options))

    cosine_distance = 1 - np.sqrt(kept.mean(axis=1))  # from the mask that keeps everything
    closeness = np.exp(-0.5 * (cosine_distance / options.kernel_width) ** 2)
    effects = Ridge(kept, scores, closeness).estimates(options.ridge * np.eye(count), fragments.areas)
    return Maps([each.painted(fragments.labels) for each in effects], scores)
