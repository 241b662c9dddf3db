"""Lets settings that draw the same masks, such as a method's two estimators, share their forwards."""

import numpy as np

from benchmarks.support.inputs import inputs_of
from masklight.calls.evaluate import score_map
from masklight.calls.explain import make_recipe
from masklight.core.blas import one_blas_thread
from masklight.methods import METHODS
from masklight.methods.base import SamplingOptions
from masklight.metrics.options import MetricOptions
from masklight.perturbations.fragments import FragmentMasks
from masklight.perturbations.separable import SeparableMasks
from masklight.running.runner import Runner
from masklight.running.subject import observe


class SharedForwards(Runner):
    """For quality figures only: its times mean nothing. Ask for the most masks first; fewer are a part of them."""

    def __init__(self, model, image, **options):
        self.subject = observe(inputs_of(model, image, **options))
        super().__init__(self.subject)
        self._earlier = []

    def saliency(self, method, **given):
        options = make_recipe(self.subject, method, given).options
        with one_blas_thread():
            result = METHODS[method].run(self.subject, options, self)
            (estimate,) = (next(result) if isinstance(options, SamplingOptions) else result).maps
        return self.subject.chip.placement.to_image(estimate.values)

    def overall(self, saliency, seed):
        return score_map(self.subject, "", saliency, MetricOptions(metrics=("insertion-deletion",), seed=seed)).overall

    def masked(self, passes, read, skip=(), through=None):
        if through or any(skip) or not isinstance(passes[0][0], SeparableMasks | FragmentMasks):
            return super().masked(passes, read, skip, through)
        return read(np.concatenate([self._outputs(masks, fill) for masks, fill in passes]))

    def _outputs(self, masks, fill):
        for other, other_fill, outputs in self._earlier:
            if np.array_equal(fill, other_fill) and _begins_with(other, masks):
                return outputs[: len(masks)]
        self._earlier.append((masks, fill, super().masked([(masks, fill)], np.copy)))
        return self._earlier[-1][2]


def _begins_with(longer, shorter):
    if type(longer) is not type(shorter) or len(longer) < len(shorter):
        return False
    first, second = (masks.constants() | masks.codes(np.arange(len(shorter))) for masks in (longer, shorter))
    return all(np.array_equal(first[name], second[name]) for name in first)
