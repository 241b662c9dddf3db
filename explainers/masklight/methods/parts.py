"""Runs a method on a detector's targets in parts: all on the whole image, or each in a window round it."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np

from masklight.core.arrays import Floats
from masklight.core.call import reserving
from masklight.estimators.estimate import Estimate
from masklight.images.box import whole
from masklight.methods.base import Maps, Refinement, SamplingOptions
from masklight.running.runner import Runner
from masklight.running.subject import Subject
from masklight.running.windows import proved_windows
from masklight_api import Box


@dataclass(frozen=True)
class Part:
    window: Box
    targets: list[int]
    subject: Subject


def in_parts[Sampling: SamplingOptions](
    method: Callable[[Subject, Sampling, Runner], Refinement[Sampling]],
    subject: Subject,
    options: Sampling,
    runner: Runner,
    *,
    windows: bool,
    most_together: int = 2**31,
) -> Refinement[Sampling]:
    parts = _parts(subject, proved_windows(subject, runner, options.seed) if windows else {}, most_together)
    refinements = [method(part.subject, options, runner.for_part(part.subject)) for part in parts]
    runner.plan(len(parts) * options.masks)
    results = [next(each) for each in refinements]
    while True:
        options = yield _together(subject, parts, results)
        results = [each.send(options) for each in refinements]


def _parts(subject: Subject, windows: dict[int, tuple[Box, Subject]], most_together: int) -> list[Part]:
    """The windows are used if they have fewer pixels than the runs on the whole image that they save."""
    everyone = range(subject.target_count)
    runs = [-(-count // most_together) for count in (len(everyone), len(everyone) - len(windows))]
    if sum(math.prod(box.size) for box, _ in windows.values()) >= (runs[0] - runs[1]) * math.prod(subject.size):
        windows = {}
    parts = [Part(box, [index], own) for index, (box, own) in windows.items()]
    rest = [index for index in everyone if index not in windows]
    count = -(-len(rest) // most_together)
    groups = (rest[start::count] for start in range(count))
    return parts + [Part(whole(subject.size), group, subject.with_targets(group)) for group in groups]


def _together(subject: Subject, parts: list[Part], results: list[Maps]) -> Maps:
    maps, details, scores = {}, {}, {}
    with reserving(12 * subject.target_count * math.prod(subject.size)):
        for part, result in zip(parts, results, strict=True):
            assert result.scores is not None
            in_window = part.window.size != subject.size
            for index, estimate, column in zip(part.targets, result.maps, result.scores.T, strict=True):
                maps[index] = _pasted(estimate, part.window, subject) if in_window else estimate
                details[index] = {"window": asdict(subject.chip.box_in_image(part.window))} if in_window else {}
                scores[index] = column
    order = range(subject.target_count)
    return replace(
        results[0],
        maps=[maps[index] for index in order],
        scores=np.stack([scores[index] for index in order], axis=1),
        details=[details[index] for index in order],
    )


def _pasted(estimate: Estimate, window: Box, subject: Subject) -> Estimate:
    def paste(figures: Floats | float) -> Floats:
        plane = np.zeros(subject.size, np.float32)
        plane[window.slices] = figures
        return plane

    share = math.prod(window.size) / math.prod(subject.size)
    return Estimate(
        paste(estimate.values),
        paste(estimate.variance),
        estimate.level_variance * share**2,
        paste(estimate.squared_bias),
    )
