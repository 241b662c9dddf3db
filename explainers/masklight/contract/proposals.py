"""A detector's answer in one form, whatever its layout: proposals, each with a box and a score for every class."""

from dataclasses import dataclass

import numpy as np

from masklight.contract.scores import ROUNDING, OutputSpec
from masklight.core.arrays import Array, Floats, Integers
from masklight.core.call import checkpoint
from masklight.core.errors import ModelError

MOST_DETECTIONS = 1000  # in one image
MOST_CANDIDATES = 30_000  # of its proposals, that suppression looks at


@dataclass(frozen=True)
class Proposals:
    """`table` is [images, columns, proposals]: left, top, right and bottom, the objectness, then each class's score.

    The edges are shares of the model's input. A class's confidence is its score times the objectness.
    """

    table: Floats
    spec: DetectorOutput

    @property
    def edges(self) -> Floats:
        return self.table[:, :4]

    def confidence(self, index: int) -> Floats:
        """[images, proposals]"""
        confidence: Floats = self.table[:, 4] * self.table[:, 5 + index]
        return confidence

    def strongest(self) -> tuple[Floats, Integers]:
        """Each proposal's highest confidence, and its class."""
        return self.table[:, 4] * self.table[:, 5:].max(axis=1), self.table[:, 5:].argmax(axis=1)

    def best_of_each_class(self, weights: Array | float = 1) -> Floats:
        """[images, classes]: the highest confidence of any proposal, after it is weighted."""
        best: Floats = ((weights * self.table[:, 4])[:, None] * self.table[:, 5:]).max(axis=2)
        return best

    def class_scores(self, proposal: int) -> Floats:
        """In the first image."""
        return self.table[0, 5:, proposal]

    def resemblance(self, class_scores: Floats) -> Floats:
        """[images, proposals]: objectness × the cosine with these. Lacking one, the highest score stands for it."""
        scores = self.table[:, 5:]
        lengths = np.sqrt(np.einsum("icp,icp->ip", scores, scores)) * np.linalg.norm(class_scores)
        objectness = self.table[:, 4] if self.spec.has_objectness else scores.max(axis=1)
        resemblance: Floats = objectness * (class_scores @ scores) / np.where(lengths > 0, lengths, 1)
        return resemblance


class Decisions(Proposals):
    """Those that a graph's own suppression left. After the box, each has only its confidence and its class's index."""

    def confidence(self, index: int) -> Floats:
        confidence: Floats = self.table[:, 4] * (self.table[:, 5] == index)
        return confidence

    def strongest(self) -> tuple[Floats, Integers]:
        return self.table[:, 4], self.table[:, 5].astype(int)

    def best_of_each_class(self, weights: Array | float = 1) -> Floats:
        best = np.zeros((len(self.table), self.spec.classes), np.float32)
        np.maximum.at(best, (np.arange(len(best))[:, None], self.strongest()[1]), weights * self.table[:, 4])
        return best

    def class_scores(self, proposal: int) -> Floats:
        scores: Floats = (np.arange(self.spec.classes) == self.table[0, 5, proposal]).astype(np.float32)
        return scores

    def resemblance(self, class_scores: Floats) -> Floats:
        resemblance: Floats = self.table[:, 4] * class_scores[self.strongest()[1]] / np.linalg.norm(class_scores)
        return resemblance


@dataclass(frozen=True, kw_only=True)
class DetectorOutput(OutputSpec):
    """`columns` counts the classes. A row of outputs is one image's table of proposals."""

    has_objectness: bool
    decided: bool  # the graph ends in its own suppression
    min_score: float
    nms_iou: float

    @property
    def classes(self) -> int:
        return self.columns

    def proposals(self, outputs: Array) -> Proposals:
        if self.decided:
            return Decisions(outputs.reshape(len(outputs), 6, -1), self)
        return Proposals(outputs.reshape(len(outputs), 5 + self.classes, -1), self)

    def probabilities(self, outputs: Array) -> Floats:
        """The highest confidence of each class, anywhere in the image."""
        return self.proposals(outputs).best_of_each_class().astype(np.float64)

    def detections(self, outputs: Array) -> tuple[Floats, Floats, Integers]:
        """One image's, the strongest first: their edges, [detections, 4], their confidences and their classes."""
        proposals = self.proposals(outputs[None])
        (confidences,), (classes,) = proposals.strongest()
        order = np.flatnonzero(confidences >= self.min_score)
        order = order[np.argsort(-confidences[order], kind="stable")[:MOST_CANDIDATES]]
        kept: list[int] = []
        while len(order) and len(kept) < MOST_DETECTIONS:
            checkpoint()
            first, order = order[0], order[1:]
            kept.append(first)
            overlap = iou(proposals.edges[0][:, order], proposals.edges[0, :, first])
            order = order[(overlap <= self.nms_iou) | (classes[order] != classes[first])]
        return proposals.edges[0].T[kept], confidences[kept], classes[kept]


def iou(edges: Floats, other: Floats) -> Floats:
    """Intersection over union of boxes, [..., 4, boxes], with one other."""
    left, top, right, bottom = np.moveaxis(edges, -2, 0)
    width = (np.minimum(right, other[2]) - np.maximum(left, other[0])).clip(0)
    shared = width * (np.minimum(bottom, other[3]) - np.maximum(top, other[1])).clip(0)
    union = (right - left) * (bottom - top) + (other[2] - other[0]) * (other[3] - other[1]) - shared
    overlap: Floats = shared / np.where(union > 0, union, 1)
    return overlap


def check_scores(scores: Floats) -> None:
    lowest, highest = scores.min(initial=0), scores.max(initial=0)
    if np.isnan(lowest):
        raise ModelError("the model gave NaN scores for this image or a masked copy of it")
    if lowest < -ROUNDING or highest > 1 + ROUNDING:
        raise ModelError(
            f"detector: read in this layout, the scores leave 0..1 ({lowest:.3g} to {highest:.3g}); choose another, "
            "or say in output that they are logits. Masks, key points and angles beside the boxes aren't supported"
        )
