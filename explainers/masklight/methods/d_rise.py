"""D-RISE (Petsiuk et al., 2021) and D-MFPP: RISE and MFPP, on how like a detection the best proposal is."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from masklight.core.arrays import Floats
from masklight.core.errors import InvalidInput
from masklight.core.schema import Count
from masklight.methods.base import Refinement
from masklight.methods.mfpp import MfppOptions, mfpp
from masklight.methods.parts import in_parts
from masklight.methods.rise import RiseOptions, rise
from masklight.objectives.detection import InBox
from masklight.running.runner import Reader, Runner
from masklight.running.subject import Subject

ITS_OWN = 0.9  # intersection over union, from which on a proposal is the one that became the detection


class DRiseOptions(RiseOptions):
    grid: Count = 16
    windows: bool = False


class DMfppOptions(MfppOptions):
    masks: Count = 2000
    windows: bool = False


def d_rise(subject: Subject, options: DRiseOptions, runner: Runner) -> Refinement[DRiseOptions]:
    return in_parts(functools.partial(_on_similarity, rise), subject, options, runner, windows=options.windows)


def d_mfpp(subject: Subject, options: DMfppOptions, runner: Runner) -> Refinement[DMfppOptions]:
    return in_parts(functools.partial(_on_similarity, mfpp), subject, options, runner, windows=options.windows)


def _on_similarity(
    method: Callable[..., Refinement[Any]], subject: Subject, options: Any, runner: Runner
) -> Refinement[Any]:
    return method(subject, options, runner, similarity(subject))


def similarity(subject: Subject) -> Reader:
    """For each target, the highest of all proposals' IoU × objectness × the cosine of their class scores."""
    if subject.rival:
        raise InvalidInput("versus: D-RISE's score compares all classes at once; use auto")
    targets = [(each, _class_scores(each, subject.outputs)) for each in subject.detections]

    def read(outputs: Floats) -> Floats:
        proposals = targets[0][0].output.proposals(outputs)
        best = [(each.overlaps(proposals) * proposals.resemblance(scores)).max(axis=1) for each, scores in targets]
        return np.stack(best, axis=1).astype(np.float64)

    return read


def _class_scores(target: InBox, outputs: Floats) -> Floats:
    """Those that the detector gave, or for a box or class of the caller's own, 1 for that class."""
    proposals = target.output.proposals(outputs[None])
    (overlaps,), ((confidences,), (classes,)) = target.overlaps(proposals), proposals.strongest()
    own = confidences * (overlaps >= ITS_OWN) * np.isin(classes, target.classes)
    if own.max() >= target.output.min_score:
        return proposals.class_scores(int(own.argmax()))
    return np.isin(np.arange(target.output.classes), target.classes).astype(np.float32)
