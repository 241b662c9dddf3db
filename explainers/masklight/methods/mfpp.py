"""MFPP (Yang et al., 2020): RISE on a pyramid of superpixels."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import prod
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from masklight.core.arrays import Floats
from masklight.core.schema import Count, OneOrMany
from masklight.estimators.estimate import Estimate
from masklight.images.superpixels import Superpixels, most_fragments
from masklight.methods.base import AveragingOptions, Maps, Refinement
from masklight.methods.superpixels import SuperpixelOptions
from masklight.perturbations.fragments import FragmentMasks, ShiftedFragmentMasks, enlarged
from masklight.perturbations.separable import random_bits
from masklight.running.inputs import Inputs
from masklight.running.runner import Reader, Runner, ScoreLog
from masklight.running.subject import Subject

Level = FragmentMasks | ShiftedFragmentMasks


class MfppOptions(SuperpixelOptions, AveragingOptions):
    masks: Count = 20_000
    levels: Annotated[tuple[Count, ...], OneOrMany, Field(min_length=1, max_length=16)] = (50, 100, 200, 400, 800)
    upscaling_offset: Annotated[float, Field(ge=0, le=4)] = 0

    def resolved(self, inputs: Inputs) -> Self:
        levels = tuple(dict.fromkeys(min(level, most_fragments(inputs.size)) for level in self.levels))
        levels = levels[: max(1, self.masks // 2)]  # a level with one mask says nothing
        return super().resolved(inputs).model_copy(update={"levels": levels})

    def bytes_a_mask(self, inputs: Inputs) -> int:
        return sum(self.levels) // len(self.levels)

    def working_bytes(self, inputs: Inputs) -> int:
        enlarged_labels = 3 * (1 + self.upscaling_offset) ** 2
        return super().working_bytes(inputs) + int(8 * (len(self.levels) + enlarged_labels) * prod(inputs.size))


class FastMfppOptions(MfppOptions):
    masks: Count = 4000


def draw_pyramid(segmentations: Iterable[Superpixels], options: MfppOptions) -> Iterator[Level]:
    levels = len(options.levels)
    for level, (fragments, rng) in enumerate(zip(segmentations, options.rng().spawn(levels), strict=True)):
        share = len(range(level, options.masks, levels))
        masks = FragmentMasks(random_bits(rng, share, len(fragments.areas), options.keep_probability), fragments.labels)
        (crop_rng,) = rng.spawn(1)  # apart, so that a longer run begins with a shorter one's masks
        yield enlarged(masks, options.upscaling_offset, crop_rng) if options.upscaling_offset else masks


def mfpp(subject: Subject, options: MfppOptions, runner: Runner, read: Reader | None = None) -> Refinement[MfppOptions]:
    read = read or subject.read_scores
    unmasked = read(subject.outputs[None])[0]
    segment = functools.cache(functools.partial(options.segment, subject))
    logs: defaultdict[int, ScoreLog] = defaultdict(lambda: ScoreLog(runner, read))
    while True:
        maps, scores = [Estimate(np.zeros(subject.size, np.float32))] * subject.target_count, []
        for level, masks in enumerate(draw_pyramid(runner.on_host(segment, options.levels), options)):
            scores += logs[level].extend_to((masks, subject.fills.for_sampling(options.fill, options, stream=level)))
            # Finer fragments lower the score more, so each level is centred on its own mean.
            for target, score in enumerate(unmasked):
                maps[target] += _share_of_map(options, masks, scores[-1][:, target], score)
        # Each level has allowed for a missed mask, where the whole run should allow for one.
        maps = [replace(each, squared_bias=each.squared_bias / len(scores)) for each in maps]
        options = yield Maps(maps, np.concatenate(scores))


def _share_of_map(options: MfppOptions, masks: Level, scores: Floats, unmasked: float) -> Estimate:
    share = len(masks) / options.masks
    if isinstance(masks, ShiftedFragmentMasks):
        return options.average(masks, scores, unmasked) * share
    one_pixel_each = FragmentMasks(masks.kept, np.arange(masks.kept.shape[1]))
    return (options.average(one_pixel_each, scores, unmasked) * share).painted(masks.labels)
