"""The default method: a regression of log-odds on masks of superpixels, drawn in rounds that lean on the map so far.

Two kinds of mask ask the two halves of the question. Sufficiency masks keep part of the image, mostly what looks
important; necessity masks keep most of it, and hide mostly what looks important.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from masklight.core.arrays import Floats
from masklight.core.schema import Count
from masklight.estimators.effects import FragmentEffects
from masklight.estimators.estimate import Estimate
from masklight.estimators.regression import regression_bytes
from masklight.images.superpixels import most_fragments, quick_superpixels
from masklight.methods.base import Maps, Refinement, SamplingOptions
from masklight.perturbations.fills import Fill
from masklight.perturbations.leaning import leaning_masks
from masklight.running.inputs import Inputs
from masklight.running.runner import Runner, ScoreLog
from masklight.running.subject import Subject

FIRST_ROUND, SMALL_ROUND = 48, 36
SETTLED = 200  # masks, after which the map changes so slowly that each round adds half as many again
LEAN = 1.5  # how far the map moves a fragment's noise, both in standard deviations
NECESSITY_WEIGHT = 0.3
COMPRESSION_START = 8  # beyond these log-odds the decision hardly changes, so they are compressed
FIRST_WEIGHT = 0.3  # of the first mask, where the last has 1: later masks come closer to the question
FEEDBACK = (1.96, 0.54, 0.42)  # the constants of `feedback`, from scripts/fit-feedback.py


class AutoOptions(SamplingOptions):
    masks: Count = 216
    fill: Fill = "blur"
    necessity_fill: Fill = "zero"
    fragments: Annotated[int, Field(ge=1, le=1000)] = 100

    def resolved(self, inputs: Inputs) -> Self:
        fragments = min(self.fragments, most_fragments(inputs.size))
        one_fill = "fill" in self.model_fields_set and "necessity_fill" not in self.model_fields_set
        necessity_fill = self.fill if one_fill else self.necessity_fill
        return self.model_copy(update={"fragments": fragments, "necessity_fill": necessity_fill})

    def bytes_a_mask(self, inputs: Inputs) -> int:
        return self.fragments

    def working_bytes(self, inputs: Inputs) -> int:
        masks_as_floats = 16 * self.masks * self.fragments
        return super().working_bytes(inputs) + masks_as_floats + regression_bytes(self.fragments, inputs.target_count)


@dataclass(frozen=True)
class Sample:
    kept: Floats  # [masks, fragments]
    log_odds: Floats  # [masks, targets]


Round = tuple[Sample, Sample]  # sufficiency, necessity


def auto(subject: Subject, options: AutoOptions, runner: Runner) -> Refinement[AutoOptions]:
    fitter = FragmentEffects(quick_superpixels(subject.chip.picture, options.fragments))
    logs: defaultdict[int, ScoreLog] = defaultdict(lambda: ScoreLog(runner, subject.read_log_odds))
    rounds: list[Round] = []
    while True:
        unfinished = max(0, len(rounds) - 1)  # the last round may have been cut short, so it goes on
        del rounds[unfinished:]
        for count in itertools.islice(_round_sizes(options.masks), unfinished, None):
            rounds.append(_sample_round(subject, options, fitter, rounds, count, logs[len(rounds)]))
        factor = feedback(FEEDBACK, options.masks, options.fragments)
        painted = (effects.painted(fitter.fragments.labels) for effects in _effects(fitter, rounds, errors=True))
        maps = [each.with_noise_share(amplified(each.noise_share, factor)) for each in painted]
        log_odds = np.concatenate([sample.log_odds for samples in rounds for sample in samples])
        options = yield Maps(maps, log_odds, log_odds=True)


def _round_sizes(masks: int) -> Iterator[int]:
    """The same for any total but for the last, so that a longer run begins with a shorter one's rounds."""
    done, size = 0, FIRST_ROUND
    while done < masks:
        yield min(size, masks - done)
        done += size
        size = SMALL_ROUND if done < SETTLED else done // 2


def _sample_round(
    subject: Subject, options: AutoOptions, fitter: FragmentEffects, earlier: list[Round], count: int, log: ScoreLog
) -> Round:
    labels, lean = fitter.fragments.labels, np.zeros(fitter.count)
    if earlier:
        lean = LEAN * np.max([each.values / (each.values.std() or 1) for each in _effects(fitter, earlier)], axis=0)
    first, second = (np.random.default_rng([options.seed, 0, len(earlier), kind]) for kind in range(2))
    quarter = (count + 2) // 4
    sufficiency = leaning_masks(first, count - quarter, labels, lean, (0.2, 0.8) if earlier else (0.5, 0.5))
    necessity = leaning_masks(second, quarter, labels, -lean, (0.6, 0.95))
    passes = []
    for kind, (masks, fill) in enumerate([(sufficiency, options.fill), (necessity, options.necessity_fill)]):
        drawn = sum(len(samples[kind].kept) for samples in earlier)
        passes.append((masks, subject.fills.for_sampling(fill, options, stream=kind, first_mask=drawn)))
    kept, hidden = log.extend_to(*passes)
    return Sample(sufficiency.kept, kept), Sample(necessity.kept, hidden)


def _effects(fitter: FragmentEffects, rounds: list[Round], *, errors: bool = False) -> list[Estimate]:
    """For each target, what keeping each fragment adds to its log-odds."""

    def fit(samples: tuple[Sample, ...]) -> list[Estimate]:
        kept = np.concatenate([sample.kept for sample in samples])
        scores = COMPRESSION_START * np.arcsinh(
            np.concatenate([sample.log_odds for sample in samples]) / COMPRESSION_START
        )
        return fitter.fit(kept, scores, np.linspace(FIRST_WEIGHT, 1, len(kept)), errors=errors)

    # A harsher fill has larger effects, so the weight is relative, within bounds that keep either from vanishing.
    return [
        kept + hidden * min(1, max(0.1, NECESSITY_WEIGHT * float(kept.values.std() / (hidden.values.std() or 1))))
        for kept, hidden in zip(*map(fit, zip(*rounds, strict=True)), strict=True)
    ]


def feedback(constants: Sequence[float], masks: int, fragments: int) -> float:
    """How many times the regression's own noise a rerun has. It takes the masks as given, but its errors steer them."""
    at_defaults, by_masks, by_fragments = constants
    return max(1, float(at_defaults * (masks / 216) ** by_masks * (fragments / 100) ** by_fragments))


def amplified(noise_share: float, factor: float) -> float:
    """Multiplies the ratio of noise to signal, so that the noise never exceeds the whole map."""
    return factor * noise_share / (1 + (factor - 1) * min(1, noise_share))
