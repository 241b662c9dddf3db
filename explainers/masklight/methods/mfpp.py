"""MFPP (Yang et al., 2020): RISE on a pyramid of superpixels."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from masklight.case import Case
from masklight.estimators.estimate import Estimate
from masklight.masks.fragments import FragmentMasks, ShiftedFragmentMasks, enlarged
from masklight.masks.separable import random_bits
from masklight.methods.base import AveragingOptions, Maps
from masklight.methods.superpixels import SuperpixelOptions, most_fragments
from masklight.schema import Count, OneOrMany


class MfppOptions(SuperpixelOptions, AveragingOptions):
    masks: Count = 20_000
    levels: Annotated[tuple[Count, ...], OneOrMany, Field(min_length=1, max_length=16)] = (50, 100, 200, 400, 800)
    upscaling_offset: Annotated[float, Field(ge=0, le=4)] = 0

    def resolved(self, case: Case) -> Self:
        levels = tuple(dict.fromkeys(min(level, most_fragments(case)) for level in self.levels))
        levels = levels[: max(1, self.masks // 2)]  # a level with one mask says nothing
        case.limits.check_codes(self.masks, sum(levels) // len(levels), "levels")
        return super().resolved(case).model_copy(update={"levels": levels})


class FastMfppOptions(MfppOptions):
    masks: Count = 4000


def draw_pyramid(case: Case, options: MfppOptions) -> list[FragmentMasks | ShiftedFragmentMasks]:
    segmentations = case.in_parallel(lambda fragments: options.segment(case, fragments), options.levels)
    levels = len(segmentations)
    pyramid: list[FragmentMasks | ShiftedFragmentMasks] = []
    for level, (labels, rng) in enumerate(zip(segmentations, options.rng().spawn(levels), strict=True)):
        share = len(range(level, options.masks, levels))
        masks = FragmentMasks(random_bits(rng, share, int(labels.max()) + 1, options.keep_probability), labels)
        (crop_rng,) = rng.spawn(1)  # apart, so that a longer run begins with a shorter one's masks
        pyramid.append(enlarged(masks, options.upscaling_offset, crop_rng) if options.upscaling_offset else masks)
    return pyramid


def mfpp(case: Case, options: MfppOptions) -> Maps:
    pyramid = draw_pyramid(case, options)
    fill = case.fill(options.fill, options)
    scores = case.sampled({level: (masks, fill) for level, masks in enumerate(pyramid)}, case.target_scores)

    maps = [Estimate(np.zeros(case.size))] * len(case.targets)
    for masks, level in zip(pyramid, scores, strict=True):
        # Finer fragments lower the score more, so each level is centred on its own mean.
        for target, score in enumerate(case.scores):
            maps[target] += options.average(masks, level[:, target], score) * (len(masks) / options.masks)
    return Maps(maps, np.concatenate(scores))
