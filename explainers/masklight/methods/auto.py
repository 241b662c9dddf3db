"""The default method: a regression of log-odds on masks of fragments, drawn in rounds that lean on the map so far.

The image sets where the fragments lie, and what hides them. Their values come from the model alone.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from masklight.core.arrays import Booleans, Floats, Integers
from masklight.core.call import reserving
from masklight.core.errors import InvalidInput
from masklight.core.schema import Count
from masklight.estimators.effects import FragmentEffects, share_within, spread_over
from masklight.estimators.estimate import Estimate
from masklight.estimators.regression import regression_bytes
from masklight.images.box import whole, widened, within
from masklight.images.fragments import PIECES, can_split, fragments_of, fragments_round, split
from masklight.images.superpixels import Superpixels, most_fragments
from masklight.methods.base import Maps, Refinement, SamplingOptions
from masklight.methods.parts import in_parts
from masklight.methods.segments import MASKS_A_SEGMENT, by_segments
from masklight.perturbations.fills import Fill
from masklight.perturbations.fragments import FragmentMasks
from masklight.perturbations.leaning import leaning_masks
from masklight.perturbations.masks import GROUPS
from masklight.running.inputs import Inputs
from masklight.running.runner import Runner, ScoreLog
from masklight.running.subject import Subject
from masklight_api import Box

ROUND = 2 * GROUPS  # masks; a multiple, so that each round begins with the fill's first draw
SETTLED = 200  # masks, after which the map changes so slowly that each round adds half as many again
# The least and the most of the fragments that a mask keeps. A detection outlasts more hiding than a class does.
KEPT_OF_A_CLASS, KEPT_OF_A_DETECTION = (0.62, 0.88), (0.5, 0.85)
MOST_LEAN = 0.7  # or the strongest fragments would never be hidden again, and never be told apart
NECESSITY = 4  # one mask in so many keeps the most, and shows `necessity_fill`
SPLIT_ABOVE = 2.0  # standard deviations of all effects
SPLIT_AGAIN = 0.5  # the chance, taken as even, that a rerun splits a fragment that this run did
COMPRESSION_START = 8  # beyond these log-odds the decision hardly changes, so they are compressed
FEEDBACK = (2.27, -0.55, 0.5)  # the constants of `feedback`, from scripts/fit-feedback.py


@dataclass(frozen=True)
class Tuning:
    fill: Fill
    fragments: int
    shared: float  # of an effect's variance, with its neighbours
    lean: float  # how far the map moves a fragment's noise, both in standard deviations
    splits: int  # the most fragments that are split after a round
    # Smoothing puts the peak where the evidence is thickest, rather than all over one fragment.
    smoothing: float  # pixels
    smoothed: float  # the share of the map that is smoothed


ON_EVEN_GROUND = Tuning("ground", 50, shared=0.2, lean=0.4, splits=2, smoothing=0.8, smoothed=1)
IN_A_SCENE = Tuning("cloud", 70, shared=0.6, lean=1.0, splits=0, smoothing=6, smoothed=0.3)
ROUND_BOXES = replace(ON_EVEN_GROUND, shared=0.4, lean=0.7, smoothing=1.5, smoothed=0.5)  # the image sets the fill

BOX_MARGIN, WITH_ITS_SHADOW = 0.15, 0.5  # of a box's sides, that its fragments reach beyond it; on even ground
FILLS_ITS_IMAGE = 0.05  # of the pixels; a lone box with as many is explained as a class would be
MOST_TOGETHER = 12  # detections that share their masks; more would have too few fragments each


def tuning_for(inputs: Inputs) -> Tuning:
    return ON_EVEN_GROUND if inputs.chip.relief.even else IN_A_SCENE


class AutoOptions(SamplingOptions):
    masks: Count = 216
    fill: Fill = "ground"
    necessity_fill: Fill = "ground"
    fragments: Annotated[int, Field(ge=1, le=1000)] = ON_EVEN_GROUND.fragments
    windows: bool | None = Field(None, exclude_if=lambda windows: windows is None)

    def resolved(self, inputs: Inputs) -> Self:
        tuning, given = tuning_for(inputs), self.model_dump(include=self.model_fields_set)
        # A flat picture is its own ground, which would hide nothing.
        fill = given.get("fill", tuning.fill if inputs.chip.relief.grain.any() else "zero")
        resolved = {
            "fill": fill,
            "necessity_fill": given.get("necessity_fill", fill),
            "fragments": min(given.get("fragments", tuning.fragments), most_fragments(inputs.size)),
        }
        if inputs.black_box.detects:
            resolved["windows"] = self.windows is not False
        if segments := inputs.segments:
            if resolved["necessity_fill"] != fill:
                raise InvalidInput("necessity_fill: with segments all masks are alike; give only fill")
            masks = given.get("masks", max(self.masks, MASKS_A_SEGMENT * segments.count))
            resolved |= {"fragments": segments.count, "masks": masks}
        return self.model_copy(update=resolved)

    def bytes_a_mask(self, inputs: Inputs) -> int:
        return self.fragments

    def working_bytes(self, inputs: Inputs) -> int:
        most = self.fragments + PIECES * tuning_for(inputs).splits * SETTLED // ROUND
        if inputs.black_box.detects:
            most = 2 * most * math.isqrt(min(inputs.target_count, MOST_TOGETHER) + 3)
        return super().working_bytes(inputs) + 32 * self.masks * most + regression_bytes(most, inputs.target_count)


def auto(subject: Subject, options: AutoOptions, runner: Runner) -> Refinement[AutoOptions]:
    if subject.segments:
        return by_segments(subject, subject.segments.fragments, options, runner)
    if subject.detections:
        return in_parts(
            _in_rounds, subject, options, runner, windows=bool(options.windows), most_together=MOST_TOGETHER
        )
    return _in_rounds(subject, options, runner)


def _in_rounds(subject: Subject, options: AutoOptions, runner: Runner) -> Refinement[AutoOptions]:
    boxes, fill = _boxes(subject), _fill(subject, options)
    if boxes:
        tuning = replace(ROUND_BOXES, splits=ROUND_BOXES.splits + len(boxes) // 2)
        fragments = fragments_round(subject.chip, boxes, max(1, round(options.fragments / len(boxes) ** 0.5)))
    else:
        tuning, fragments = (
            tuning_for(subject),
            fragments_of(subject.chip, min(options.fragments, most_fragments(subject.size))),
        )
    fitter = FragmentEffects(fragments, tuning.shared, boxes)
    kept, log_odds = np.zeros((0, fitter.count), np.float32), np.zeros((0, subject.target_count))
    lean: Floats = np.zeros(fitter.count)
    shares = KEPT_OF_A_DETECTION if subject.detections else KEPT_OF_A_CLASS
    origins = np.arange(fitter.count)  # the fragment that each piece was split from
    for number, size in enumerate(_round_sizes()):
        start, log = len(kept), ScoreLog(runner, subject.read_log_odds)
        while True:  # a budget may stop within the round, and then ask for more
            fresh = _draw(options.seed, number, min(size, options.masks - start), shares, lean, fitter.mixing)
            (scores,) = log.extend_to((FragmentMasks(fresh, fitter.fragments.labels), fill))
            kept, log_odds = np.vstack([kept[:start], fresh]), np.vstack([log_odds[:start], scores])
            if len(kept) < options.masks:
                break
            effects = _effects(fitter, kept, log_odds, options, errors=True)
            maps = [
                _with_feedback(
                    spread_over(fitter.fragments, each, tuning.smoothing, tuning.smoothed),
                    options,
                    share_within(origins, fitter.fragments.areas, each.values),
                )
                for each in effects
            ]
            options = yield Maps(maps, log_odds, log_odds=True)

        importance = _importance(_effects(fitter, kept, log_odds, options))
        if len(kept) < SETTLED and len(chosen := _to_split(fitter.fragments, importance)[: tuning.splits]):
            pieces, parents = split(fitter.fragments, chosen)
            fitter, kept, origins = FragmentEffects(pieces, tuning.shared, boxes), kept[:, parents], origins[parents]
            importance = _importance(_effects(fitter, kept, log_odds, options))
        lean = (tuning.lean * importance).clip(-MOST_LEAN, MOST_LEAN)


def _boxes(subject: Subject) -> list[Box]:
    """Round each detection, unless the whole image is about one."""
    boxes = [each.pixels for each in subject.detections]
    if len(boxes) == 1 and math.prod(boxes[0].size) >= FILLS_ITS_IMAGE * math.prod(subject.size):
        return []
    margin = WITH_ITS_SHADOW if boxes and subject.chip.relief.even else BOX_MARGIN
    return [within(widened(box, margin), whole(subject.size)) for box in boxes]


def _to_split(fragments: Superpixels, importance: Floats) -> Integers:
    """The most important first."""
    candidates = np.flatnonzero((importance > SPLIT_ABOVE) & can_split(fragments))
    return candidates[np.argsort(-importance[candidates])]


def _round_sizes() -> Iterator[int]:
    done = 0
    while True:
        size = ROUND if done < SETTLED else done // ROUND * GROUPS
        yield size
        done += size


def _is_necessity(masks: int) -> Booleans:
    return np.arange(masks) % NECESSITY >= NECESSITY - 1


def _fill(subject: Subject, options: AutoOptions) -> Floats:
    usual = subject.fills.for_sampling(options.fill, options)
    if options.necessity_fill == options.fill:
        return usual
    with reserving(GROUPS * subject.chip.tensor.nbytes):
        other = subject.fills.for_sampling(options.necessity_fill, options)
        return np.where(_is_necessity(GROUPS)[:, None, None, None], other, usual)


def _draw(seed: int, number: int, masks: int, shares: tuple[float, float], lean: Floats, mixing: Floats) -> Floats:
    """A round's masks. More of them begin with the same ones."""
    share_rng, rng = map(np.random.default_rng, np.random.SeedSequence([seed, 0, number]).spawn(2))
    steps = (np.arange(masks) % NECESSITY + share_rng.random(masks)) / NECESSITY
    return leaning_masks(rng, shares[0] + (shares[1] - shares[0]) * steps, lean, mixing)


def _effects(
    fitter: FragmentEffects, kept: Floats, log_odds: Floats, options: AutoOptions, *, errors: bool = False
) -> list[Estimate]:
    """For each target, what keeping each fragment adds to its log-odds."""
    scores = COMPRESSION_START * np.arcsinh(log_odds / COMPRESSION_START)
    if options.necessity_fill != options.fill and len(kept) >= NECESSITY:  # then each fill has its own intercept
        kept, necessity = kept.copy(), _is_necessity(len(kept))
        for table, rows in itertools.product((kept, scores), (necessity, ~necessity)):
            table[rows] -= table[rows].mean(axis=0)
    return fitter.fit(kept, scores, errors=errors)


def _importance(effects: list[Estimate]) -> Floats:
    """For the target that each fragment matters most to."""
    importance: Floats = np.max([each.values / (each.values.std() or 1) for each in effects], axis=0)
    return importance


def _with_feedback(estimate: Estimate, options: AutoOptions, from_splits: float) -> Estimate:
    """`from_splits` is the share of the map's contrast that a rerun lacks unless it splits the same fragments."""
    factor = feedback(FEEDBACK, options.masks, options.fragments)
    noise = amplified(estimate.noise_share, factor)
    noisier = estimate.with_noise_share(noise + max(0, 1 - noise) * from_splits * (1 - SPLIT_AGAIN))
    # The second fit takes its penalty as right, though the first one's noise chose it.
    return replace(noisier, squared_bias=factor * estimate.squared_bias)


def feedback(constants: Sequence[float], masks: int, fragments: int) -> float:
    """How many times the regression's own noise a rerun has. Its errors also steer the masks, splits and penalty."""
    at_defaults, by_masks, by_fragments = constants
    return max(1, float(at_defaults * (masks / 216) ** by_masks * (fragments / 50) ** by_fragments))


def amplified(noise_share: float, factor: float) -> float:
    """Multiplies the ratio of noise to signal, so that the noise never exceeds the whole map."""
    return factor * noise_share / (1 + (factor - 1) * min(1, noise_share))
