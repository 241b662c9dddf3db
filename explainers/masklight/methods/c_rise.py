"""C-RISE (Zhu et al., Remote Sensing 15:3103, 2023), Algorithm 1."""

from math import prod
from typing import Annotated, Self

import numpy as np
import scipy
from pydantic import Field

from masklight.core.arrays import Floats
from masklight.methods.base import Maps, Refinement
from masklight.methods.clustering import k_means
from masklight.methods.rise import RiseOptions
from masklight.perturbations.dense import DenseMasks
from masklight.perturbations.fills import Fill
from masklight.running.inputs import Inputs
from masklight.running.runner import Runner, ScoreLog
from masklight.running.subject import Subject

CELL = 12.5  # section 3.1 asks for cells of 10 to 15 pixels


class CRiseOptions(RiseOptions):
    fill: Fill = "blur"
    clusters: Annotated[int, Field(ge=1, le=64)] = 4

    def resolved(self, inputs: Inputs) -> Self:
        grid = self.grid if "grid" in self.model_fields_set else max(4, round(min(inputs.size) / CELL))
        return RiseOptions.resolved(self.model_copy(update={"grid": grid}), inputs)

    def bytes_a_mask(self, inputs: Inputs) -> int:
        return max(self.grid**2, 4 * inputs.black_box.output.classes)

    def working_bytes(self, inputs: Inputs) -> int:
        clustering = self.masks * (16 * inputs.black_box.output.classes + 12 * self.clusters)
        return super().working_bytes(inputs) + clustering + 24 * self.clusters * prod(inputs.size)


def c_rise(subject: Subject, options: CRiseOptions, runner: Runner) -> Refinement[CRiseOptions]:
    def read(outputs: Floats) -> Floats:
        classes = subject.black_box.output.probabilities(outputs)
        return np.hstack([subject.read_target_probabilities(outputs), classes], dtype=np.float32)

    log, count = ScoreLog(runner, read), subject.target_count
    black = (DenseMasks(np.zeros((1, *subject.size))), subject.fills.one("black", options))
    while True:
        masks = options.draw_masks(subject)
        (table,) = log.extend_to((masks, subject.fills.for_sampling(options.fill, options)))  # eqs. 14, 15
        clusters = k_means(table[:, count:], options.clusters, options.seed)  # eqs. 16, 17
        scores = table[:, :count].astype(np.float64)  # eq. 18

        maps, details = [], []
        for target, alpha in enumerate(scores.T):
            cluster_maps = np.stack([masks.weighted_sum(alpha * members) for members in clusters])  # eq. 19

            # A sum of hundreds of masks would push the image far out of range, so each is scaled to a peak of 1.
            peaks = cluster_maps.max(axis=(1, 2), keepdims=True)
            scaled = (DenseMasks(cluster_maps / np.where(peaks > 0, peaks, 1)), subject.fills.one("zero", options))
            confidence = runner.masked([scaled, black], subject.read_target_probabilities)[:, target]
            increase = confidence[:-1] - confidence[-1]  # eq. 20

            # A negative increase would turn the map upside down; Score-CAM's softmax keeps it upright.
            as_printed = options.estimator == "paper"
            weights = (
                increase * len(masks) if as_printed else scipy.special.softmax(increase) / options.keep_probability
            )
            unmasked = subject.target_probabilities[target] * weights.max()
            maps.append(options.average(masks, alpha * (weights @ clusters), unmasked))  # eq. 21
            details.append({"cluster_sizes": clusters.sum(axis=1).tolist(), "confidence_increase": increase.tolist()})
        options = yield Maps(maps, scores, details, log_odds=False)
