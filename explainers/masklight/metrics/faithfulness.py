"""Metrics that ask the model: does the score follow the pixels that the map ranks first?"""

from typing import Any

import numpy as np

from masklight.core.arrays import Floats, Integers
from masklight.metrics.options import MetricOptions
from masklight.perturbations.thresholds import ThresholdMasks
from masklight.running.runner import Pass, Runner
from masklight.running.subject import Subject
from masklight_api import Drop

SMALLEST_SCORE = 1e-12  # below it, a relative drop means nothing


def faithfulness(
    subject: Subject, saliency: Floats, ranks: Integers, protocol: MetricOptions, runner: Runner
) -> dict[str, Any]:
    """Fields of an Evaluation, for a map of the model's input size. All the masks go through the model together."""
    settings, score = protocol.fill_settings, subject.target_probabilities[0]
    curves: list[Pass] = []
    tests: list[Pass] = []
    if "insertion-deletion" in protocol.metrics:
        growing = ThresholdMasks(ranks, np.linspace(0, ranks.size, protocol.steps + 1).round().astype(int))
        curves = [
            (growing, subject.fills.one(protocol.insertion_fill, settings)),
            (growing.inverted(), subject.fills.one(protocol.deletion_fill, settings)),
        ]
    if "conservation-occlusion" in protocol.metrics and protocol.thresholds and score > SMALLEST_SCORE:
        scaled = protocol.scaled(saliency)
        salient = ThresholdMasks(ranks, np.array([(scaled >= level).sum() for level in protocol.thresholds]))  # eq. 23
        for fill in protocol.threshold_fills:
            tests += [
                (masks, subject.fills.one(fill, settings)) for masks in (salient, salient.inverted())
            ]  # eqs. 25 to 33
    if not curves + tests:
        return {}

    scores = runner.masked(curves + tests, subject.read_target_probabilities)[:, 0]
    on_curves, on_tests = np.split(scores, [len(curves) * (protocol.steps + 1)])
    return (_curves(on_curves) if curves else {}) | (_drops(1 - on_tests / score, protocol) if tests else {})


def _curves(scores: Floats) -> dict[str, Any]:
    insertion, deletion = scores.reshape(2, -1)
    insertion_auc, deletion_auc = (float(np.trapezoid(curve)) / (len(curve) - 1) for curve in (insertion, deletion))
    return {
        "insertion_curve": insertion,
        "deletion_curve": deletion,
        "insertion_auc": insertion_auc,
        "deletion_auc": deletion_auc,
        "overall": insertion_auc - deletion_auc,
    }


def _drops(relative_drops: Floats, protocol: MetricOptions) -> dict[str, Any]:
    by_fill = relative_drops.reshape(len(protocol.threshold_fills), 2, -1).tolist()
    return {
        "drops": [
            Drop(threshold, fill, conservation, occlusion)
            for fill, (kept, hidden) in zip(protocol.threshold_fills, by_fill, strict=True)
            for threshold, conservation, occlusion in zip(protocol.thresholds, kept, hidden, strict=True)
        ]
    }
