"""Lets settings that draw the same masks, such as a method's two estimators, share their forwards."""

import numpy as np

from masklight.case import Case
from masklight.evaluate import score_map
from masklight.explain import explain, make_recipe
from masklight.masks.fragments import FragmentMasks
from masklight.masks.separable import SeparableMasks
from masklight.metrics.protocol import Protocol
from masklight.runtime.blas import one_blas_thread


class SharingCase(Case):
    """For quality figures only: its times mean nothing. Ask for the most masks first; fewer are a part of them."""

    def __init__(self, model, image, **options):
        case, _ = model.open_case(image, (), options)
        super().__init__(case.classifier, case.chip, case.call, case.limits, regions=case.regions)
        self._earlier = []

    def saliency(self, method, **options):
        with one_blas_thread():
            return explain(self, make_recipe(self, method, options))[0].saliency

    def overall(self, saliency, seed):
        return score_map(self, "", saliency, Protocol(metrics=("insertion-deletion",), seed=seed)).overall

    def forward(self, passes, read, skip=()):
        if any(skip) or not isinstance(passes[0][0], SeparableMasks | FragmentMasks):
            return super().forward(passes, read, skip)
        return read(np.concatenate([self._outputs(masks, fill) for masks, fill in passes]))

    def _outputs(self, masks, fill):
        for other, other_fill, outputs in self._earlier:
            if np.array_equal(fill, other_fill) and _begins_with(other, masks):
                return outputs[: len(masks)]
        self._earlier.append((masks, fill, super().forward([(masks, fill)], np.copy)))
        return self._earlier[-1][2]


def _begins_with(longer, shorter):
    if type(longer) is not type(shorter) or len(longer) < len(shorter):
        return False
    first, second = (masks.constants() | masks.codes(np.arange(len(shorter))) for masks in (longer, shorter))
    return all(np.array_equal(first[name], second[name]) for name in first)
