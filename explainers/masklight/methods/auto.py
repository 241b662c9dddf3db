"""The default method: a regression of log-odds on masks, drawn in rounds that lean on the map so far.

Two kinds of mask ask the two halves of the question. Sufficiency masks keep little of the image, mostly what looks
important; necessity masks keep most of it, and hide mostly what looks important.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field
from scipy.special import expit

from masklight.arrays import Floats, Size
from masklight.case import Case
from masklight.estimators.estimate import Estimate
from masklight.estimators.smooth import SmoothEffects
from masklight.fills import Fill
from masklight.masks.fields import field_masks
from masklight.methods.base import Maps, MaskingOptions
from masklight.schema import Count

FIRST_ROUND, SMALLEST_ROUND, LARGEST_ROUND = 72, 48, 960
SIGMAS = (0.7, 1.2, 2.0)  # cells
LEAN = 0.8  # how far the map moves a field, both in standard deviations
NECESSITY_WEIGHT = 0.4


class AutoOptions(MaskingOptions):
    masks: Count = 216
    fill: Fill = "blur"
    necessity_fill: Fill = "zero"
    grid: Annotated[int, Field(ge=1, le=48)] = 20

    def resolved(self, case: Case) -> Self:
        case.limits.check_codes(self.masks, self.grid**2, "grid")
        one_fill = "fill" in self.model_fields_set and "necessity_fill" not in self.model_fields_set
        return self.model_copy(update={"necessity_fill": self.fill}) if one_fill else self

    def cells(self, size: Size) -> Size:
        return min(self.grid, size[0]), min(self.grid, size[1])


@dataclass(frozen=True)
class Sample:
    features: Floats
    log_odds: Floats  # [masks, targets]


Round = tuple[Sample, Sample]  # sufficiency, necessity


def auto(case: Case, options: AutoOptions) -> Maps:
    smooth = SmoothEffects(options.cells(case.size), case.size)
    rounds: list[Round] = []
    for count in _round_sizes(options.masks):
        draw = functools.partial(_sample_round, case, options, smooth, rounds, count)
        rounds.append(case.remembered(("round", len(rounds), count), draw))
    maps = [smooth.upsampled(effects) for effects in _effects(case, smooth, rounds, errors=True)]
    log_odds = np.concatenate([sample.log_odds for samples in rounds for sample in samples])
    return Maps(maps, expit(log_odds))


def _round_sizes(masks: int) -> Iterator[int]:
    """The same for any total but for the last, so that a longer run begins with a shorter one's rounds."""
    done, size = 0, FIRST_ROUND
    while done < masks:
        yield min(size, masks - done)
        done += size
        size = min(LARGEST_ROUND, SMALLEST_ROUND * max(1, done // (4 * SMALLEST_ROUND)))


def _sample_round(case: Case, options: AutoOptions, smooth: SmoothEffects, earlier: list[Round], count: int) -> Round:
    lean = np.zeros(smooth.cells)
    if earlier:
        lean = LEAN * np.max(
            [each.values / (each.values.std() or 1) for each in _effects(case, smooth, earlier)], axis=0
        )
    first, second = np.random.default_rng([options.seed, 0, len(earlier)]).spawn(2)
    third = (count + 1) // 3
    sufficiency = field_masks(first, count - third, case.size, lean, SIGMAS, (0.1, 0.6) if earlier else (0.5, 0.5))
    necessity = field_masks(second, third, case.size, -lean, SIGMAS[:2], (0.6, 0.95))
    passes = {
        ("sufficiency", len(earlier)): (sufficiency, case.fill(options.fill, options)),
        ("necessity", len(earlier)): (necessity, case.fill(options.necessity_fill, options)),
    }
    kept, hidden = case.sampled(passes, case.target_log_odds)
    return Sample(smooth.features(sufficiency.cells), kept), Sample(smooth.features(necessity.cells), hidden)


def _effects(case: Case, smooth: SmoothEffects, rounds: list[Round], *, errors: bool = False) -> list[Estimate]:
    """For each target, what keeping each cell adds to its log-odds."""

    def fit(samples: tuple[Sample, ...]) -> list[Estimate]:
        features = np.concatenate([sample.features for sample in samples])
        return smooth.fit(features, np.concatenate([sample.log_odds for sample in samples]), errors=errors)

    sufficiency, necessity = case.in_parallel(fit, zip(*rounds, strict=True))
    # A harsher fill has larger effects, so the weight is relative, within bounds that keep either from vanishing.
    return [
        kept + hidden * float(np.clip(NECESSITY_WEIGHT * kept.values.std() / (hidden.values.std() or 1), 0.1, 1))
        for kept, hidden in zip(sufficiency, necessity, strict=True)
    ]
