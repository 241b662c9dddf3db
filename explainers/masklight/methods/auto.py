"""The default method: a regression of log-odds on masks of superpixels, drawn in rounds that lean on the map so far.

Two kinds of mask ask the two halves of the question. Sufficiency masks keep part of the image, mostly what looks
important; necessity masks keep most of it, and hide mostly what looks important.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field
from scipy.special import expit

from masklight.arrays import Floats
from masklight.case import Case
from masklight.estimators.effects import FragmentEffects
from masklight.estimators.estimate import Estimate
from masklight.fills import Fill
from masklight.images.superpixels import most_fragments, quick_superpixels
from masklight.masks.leaning import leaning_masks
from masklight.methods.base import Maps, MaskingOptions
from masklight.schema import Count

FIRST_ROUND, SMALL_ROUND = 48, 36
SETTLED = 200  # masks, after which the map changes so slowly that each round adds half as many again
LEAN = 1.5  # how far the map moves a fragment's noise, both in standard deviations
NECESSITY_WEIGHT = 0.3
CERTAIN = 8  # beyond these log-odds the decision hardly changes, so they are compressed
FIRST_WEIGHT = 0.3  # of the first mask, where the last has 1: later masks come closer to the question
FEEDBACK, BIAS_FEEDBACK = 4.2, 2  # how much larger than the regression's own the errors of reruns were found to be


class AutoOptions(MaskingOptions):
    masks: Count = 216
    fill: Fill = "blur"
    necessity_fill: Fill = "zero"
    fragments: Annotated[int, Field(ge=1, le=1000)] = 100

    def resolved(self, case: Case) -> Self:
        fragments = min(self.fragments, most_fragments(case.size))
        case.limits.check_codes(self.masks, fragments, "fragments")
        one_fill = "fill" in self.model_fields_set and "necessity_fill" not in self.model_fields_set
        necessity_fill = self.fill if one_fill else self.necessity_fill
        return self.model_copy(update={"fragments": fragments, "necessity_fill": necessity_fill})


@dataclass(frozen=True)
class Sample:
    kept: Floats  # [masks, fragments]
    log_odds: Floats  # [masks, targets]


Round = tuple[Sample, Sample]  # sufficiency, necessity


def auto(case: Case, options: AutoOptions) -> Maps:
    fitter = case.remembered("fitter", lambda: FragmentEffects(quick_superpixels(case.chip.picture, options.fragments)))
    rounds: list[Round] = []
    for count in _round_sizes(options.masks):
        draw = functools.partial(_sample_round, case, options, fitter, rounds, count)
        rounds.append(case.remembered(("round", len(rounds), count), draw))
    maps = [
        _with_feedback(effects.painted(fitter.fragments.labels)) for effects in _effects(fitter, rounds, errors=True)
    ]
    log_odds = np.concatenate([sample.log_odds for samples in rounds for sample in samples])
    return Maps(maps, expit(log_odds))


def _round_sizes(masks: int) -> Iterator[int]:
    """The same for any total but for the last, so that a longer run begins with a shorter one's rounds."""
    done, size = 0, FIRST_ROUND
    while done < masks:
        yield min(size, masks - done)
        done += size
        size = SMALL_ROUND if done < SETTLED else done // 2


def _sample_round(case: Case, options: AutoOptions, fitter: FragmentEffects, earlier: list[Round], count: int) -> Round:
    labels, lean = fitter.fragments.labels, np.zeros(fitter.count)
    if earlier:
        lean = LEAN * np.max([each.values / (each.values.std() or 1) for each in _effects(fitter, earlier)], axis=0)
    first, second = (np.random.default_rng([options.seed, 0, len(earlier), kind]) for kind in range(2))
    quarter = (count + 2) // 4
    sufficiency = leaning_masks(first, count - quarter, labels, lean, (0.2, 0.8) if earlier else (0.5, 0.5))
    necessity = leaning_masks(second, quarter, labels, -lean, (0.6, 0.95))
    passes = {
        ("sufficiency", len(earlier)): (sufficiency, case.fill(options.fill, options)),
        ("necessity", len(earlier)): (necessity, case.fill(options.necessity_fill, options)),
    }
    kept, hidden = case.sampled(passes, case.target_log_odds)
    return Sample(sufficiency.kept, kept), Sample(necessity.kept, hidden)


def _effects(fitter: FragmentEffects, rounds: list[Round], *, errors: bool = False) -> list[Estimate]:
    """For each target, what keeping each fragment adds to its log-odds."""

    def fit(samples: tuple[Sample, ...]) -> list[Estimate]:
        kept = np.concatenate([sample.kept for sample in samples])
        scores = CERTAIN * np.arcsinh(np.concatenate([sample.log_odds for sample in samples]) / CERTAIN)
        return fitter.fit(kept, scores, np.linspace(FIRST_WEIGHT, 1, len(kept)), errors=errors)

    # A harsher fill has larger effects, so the weight is relative, within bounds that keep either from vanishing.
    return [
        kept + hidden * min(1, max(0.1, NECESSITY_WEIGHT * float(kept.values.std() / (hidden.values.std() or 1))))
        for kept, hidden in zip(*map(fit, zip(*rounds, strict=True)), strict=True)
    ]


def _with_feedback(estimate: Estimate) -> Estimate:
    """The regression takes its masks as given, but its errors also steer them. Noise can't exceed the whole map."""
    bound = 1 / (1 + FEEDBACK * estimate.noise / (float(estimate.values.var()) or 1))
    noise, bias = FEEDBACK * bound, BIAS_FEEDBACK * bound
    return Estimate(
        estimate.values, noise * estimate.variance, noise * estimate.level_variance, bias * estimate.squared_bias
    )
