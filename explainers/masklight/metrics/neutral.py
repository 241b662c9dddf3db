"""Insertion less deletion under fills that no method samples with, so that none wins by sharing the metric's fill."""

from typing import Any

import numpy as np

from masklight.core.arrays import Floats, Integers
from masklight.core.call import reserving
from masklight.metrics.options import MetricOptions
from masklight.perturbations.imputation import imputed
from masklight.perturbations.thresholds import ThresholdMasks
from masklight.running.runner import Runner
from masklight.running.subject import Subject

FILLS = ("grey", "imputed")
NOISE, NOISE_STREAM = 0.01, 4  # of the image's range, so that a model can't tell imputed pixels by their smoothness
VALUES_AT_ONCE = 2**20


def neutral(subject: Subject, ranks: Integers, protocol: MetricOptions, runner: Runner) -> dict[str, Any]:
    """Fields of an Evaluation."""
    image = subject.chip.tensor
    grey = np.broadcast_to(image.mean(axis=(1, 2), keepdims=True), image.shape)
    gaps = gap_under(grey, subject, ranks, protocol, runner), gap_under_imputation(subject, ranks, protocol, runner)
    return {"neutral": float(np.mean(gaps)), "neutral_by_fill": dict(zip(FILLS, gaps, strict=True))}


def gap_under(fill: Floats, subject: Subject, ranks: Integers, protocol: MetricOptions, runner: Runner) -> float:
    growing = ThresholdMasks(ranks, _counts(ranks, protocol))
    return _gap(runner.masked([(growing, fill), (growing.inverted(), fill)], subject.read_target_probabilities))


def gap_under_imputation(subject: Subject, ranks: Integers, protocol: MetricOptions, runner: Runner) -> float:
    image, counts = subject.chip.tensor, _counts(ranks, protocol)
    noise = np.random.default_rng([protocol.seed, NOISE_STREAM]).standard_normal(image.shape, np.float32)
    noise *= NOISE * np.ptp(image)
    step = min(len(counts), max(1, VALUES_AT_ONCE // image.size))

    def images(piece: tuple[bool, int]) -> Floats:
        inserting, start = piece
        kept = (ranks < counts[start : start + step, None, None]) == inserting
        filled: Floats = imputed(image, kept) + noise * ~kept[:, None]
        return filled.clip(image.min(), image.max())

    pieces = [(inserting, start) for inserting in (True, False) for start in range(0, len(counts), step)]
    workers = subject.black_box.network.device.host_workers.count
    with reserving((12 * workers + 2) * step * image.nbytes):
        scores = [subject.read_target_probabilities(runner.unmasked(each)) for each in runner.on_host(images, pieces)]
    return _gap(np.concatenate(scores))


def _counts(ranks: Integers, protocol: MetricOptions) -> Integers:
    """The middles of the steps, so that no image is hidden whole, which would leave nothing to impute from."""
    counts: Integers = ((np.arange(protocol.neutral_steps) + 0.5) * ranks.size / protocol.neutral_steps).astype(int)
    return counts.clip(1)


def _gap(scores: Floats) -> float:
    insertion, deletion = scores.reshape(2, -1).mean(axis=1)
    return float(insertion - deletion)
