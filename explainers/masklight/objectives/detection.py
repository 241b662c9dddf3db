"""One detection: how surely the detector finds a class in a box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from masklight.contract.inputs import InputSpec
from masklight.contract.proposals import DetectorOutput, Proposals, iou
from masklight.core.arrays import Array, Floats, Size
from masklight.objectives.base import Objective
from masklight_api import Box, Detection

SAME_OBJECT = 0.5  # intersection over union, from which on a proposal is this detection
FADING = 4  # the power by which a lesser overlap counts less in the log-odds
FLOOR = 0.01  # of the image's own score. Far below it the detection is gone, and how far says nothing.
NEAREST_TO_CERTAIN = 1e-7  # float32's step below 1


@dataclass(frozen=True, eq=False)
class InBox(Objective):
    output: DetectorOutput
    detection: Detection  # in the image as sent
    edges: Floats  # left, top, right and bottom, in the chip's pixels
    spec: InputSpec
    size: Size  # of the chip
    floor: float = 0

    @property
    def pixels(self) -> Box:
        """Those of the chip that the box touches."""
        (left, top), (right, bottom) = map(math.floor, self.edges[:2]), map(math.ceil, self.edges[2:])
        return Box(top, bottom, left, right)

    def probability(self, outputs: Floats) -> Floats:
        proposals = self.output.proposals(outputs)
        return self._best(proposals, self.overlaps(proposals) >= SAME_OBJECT)

    def class_probabilities(self, outputs: Floats) -> Floats:
        proposals = self.output.proposals(outputs)
        return proposals.best_of_each_class(self.overlaps(proposals) >= SAME_OBJECT).astype(np.float64)

    def log_odds(self, outputs: Floats) -> Floats:
        odds: Floats = scipy.special.logit((self._faded(outputs) + self.floor).clip(1e-30, 1 - NEAREST_TO_CERTAIN))
        return odds

    def seen_in(self, outputs: Floats) -> Self:
        """With the floor and the score that these outputs of the image itself give."""
        detection = replace(self.detection, score=float(self.probability(outputs[None])[0]))
        return replace(self, detection=detection, floor=FLOOR * float(self._faded(outputs[None])[0]))

    def of_classes(self, classes: Sequence[int], label: str) -> Self:
        index = classes[0] if len(classes) == 1 else None
        detection = replace(self.detection, label=label, class_index=index)
        return replace(self, classes=tuple(classes), label=label, detection=detection)

    def within(self, window: Box) -> Self:
        return replace(self, edges=self.edges - 2 * [window.column_start, window.row_start], size=window.size)

    def overlaps(self, proposals: Proposals) -> Floats:
        """[images, proposals]. Their boxes are cut to the chip, as this one is."""
        (left, top), (right, bottom) = self.spec.to_shares(
            np.array([0, 0, *self.size[::-1]], float), self.size
        ).reshape(2, 2)
        lowest, highest = (np.array(2 * each, np.float32)[:, None] for each in ([left, top], [right, bottom]))
        return iou(proposals.edges.clip(lowest, highest), self.spec.to_shares(self.edges, self.size))

    def _faded(self, outputs: Floats) -> Floats:
        """Unlike the probability it doesn't jump, and it moves even where no proposal overlaps enough."""
        proposals = self.output.proposals(outputs)
        return self._best(proposals, np.minimum(1, self.overlaps(proposals) / SAME_OBJECT) ** FADING)

    def _best(self, proposals: Proposals, weights: Array) -> Floats:
        best: Floats = np.max([(weights * proposals.confidence(index)).max(axis=1) for index in self.classes], axis=0)
        return best.astype(np.float64)
