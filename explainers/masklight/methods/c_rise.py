"""C-RISE (Zhu et al., Remote Sensing 15:3103, 2023), Algorithm 1."""

from math import prod
from typing import Annotated, Self

import numpy as np
from pydantic import Field
from scipy.special import softmax

from masklight.case import Case
from masklight.fills import Fill
from masklight.masks.dense import DenseMasks
from masklight.methods.base import Maps
from masklight.methods.clustering import k_means
from masklight.methods.rise import RiseOptions

CELL = 12.5  # section 3.1 asks for cells of 10 to 15 pixels


class CRiseOptions(RiseOptions):
    fill: Fill = "blur"
    clusters: Annotated[int, Field(ge=1, le=64)] = 4

    def resolved(self, case: Case) -> Self:
        grid = self.grid if "grid" in self.model_fields_set else max(4, round(min(case.size) / CELL))
        return RiseOptions.resolved(self.model_copy(update={"grid": grid}), case)

    def bytes_a_mask(self, case: Case) -> int:
        return max(self.grid**2, 4 * case.classifier.output.classes)

    def working_bytes(self, case: Case) -> int:
        clustering = self.masks * (16 * case.classifier.output.classes + 12 * self.clusters)
        return super().working_bytes(case) + clustering + 24 * self.clusters * prod(case.size)


def c_rise(case: Case, options: CRiseOptions) -> Maps:
    masks = options.draw_masks(case)
    probabilities = case.sampled_probabilities(masks, case.fill_for_sampling(options.fill, options))  # eqs. 14, 15
    clusters = k_means(probabilities, options.clusters, options.seed)  # eqs. 16, 17
    scores = case.target_scores(probabilities).astype(np.float64)  # eq. 18

    maps, details = [], []
    for target, alpha in enumerate(scores.T):
        cluster_maps = np.stack([masks.weighted_sum(alpha * members) for members in clusters])  # eq. 19

        # A sum of hundreds of masks would push the image far out of range, so each is scaled to a peak of 1.
        peaks = cluster_maps.max(axis=(1, 2), keepdims=True)
        through_clusters = (DenseMasks(cluster_maps / np.where(peaks > 0, peaks, 1)), case.fill("zero", options))
        black = (DenseMasks(np.zeros((1, *case.size))), case.fill("black", options))
        confidence = case.masked_scores(through_clusters, black)[:, target]
        increase = confidence[:-1] - confidence[-1]  # eq. 20

        # A negative increase would turn the map upside down; Score-CAM's softmax keeps it upright.
        weights = (
            increase * len(masks) if options.estimator == "paper" else softmax(increase) / options.keep_probability
        )
        maps.append(options.average(masks, alpha * (weights @ clusters), case.scores[target] * weights.max()))  # eq. 21
        details.append({"cluster_sizes": clusters.sum(axis=1).tolist(), "confidence_increase": increase.tolist()})
    return Maps(maps, scores, details)
