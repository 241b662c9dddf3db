"""Turns a detector's outputs into tables of proposals, as its settled contract says."""

from dataclasses import dataclass

import numpy as np
import scipy

from masklight.backends.detectors.decisions import decisions
from masklight.backends.detectors.layouts import LAYOUTS, Outputs, unexpected
from masklight.contract.inputs import InputSpec
from masklight.contract.keys import Contract
from masklight.contract.proposals import check_scores
from masklight.core.arrays import Floats, Size
from masklight.core.errors import ModelError

LARGEST_SHARE = 2  # of the input's side; a box in pixels goes beyond it


@dataclass(frozen=True)
class Decoder:
    keys: Contract
    spec: InputSpec
    classes: int

    def tables(self, outputs: Outputs, batch_shape: tuple[int, ...]) -> Floats:
        """[images, columns, proposals], as `Proposals` describes them."""
        images, size = self.spec.images_and_size(batch_shape)
        outputs = chosen_outputs(outputs, self.keys)
        table = self._decided(outputs, images) if self.keys.detector == "end-to-end" else self._proposed(outputs, size)
        if len(table) != images:
            raise unexpected(outputs, f"the images along the first axis, of which there were {images}")
        edges = table[:, :4]
        edges[:] = as_edges(edges, self.keys.box_format)
        if self.keys.box_units == "pixels":
            edges /= np.array(2 * size[::-1], np.float32)[:, None]
        if not np.isfinite(edges).all():
            raise ModelError("the model gave NaN or infinite boxes for this image or a masked copy of it")
        return table

    def _proposed(self, outputs: Outputs, size: Size) -> Floats:
        boxes, scores, objectness = LAYOUTS[self.keys.detector or ""](outputs, size)
        scores = as_probabilities(scores, self.keys.output)
        scores = scores[:, :-1] if self.keys.background == "last" else scores
        if scores.shape[1] != self.classes:
            raise unexpected(outputs, f"scores for {self.classes} classes")
        table = np.empty((len(boxes), 5 + self.classes, boxes.shape[2]), np.float32)
        table[:, :4], table[:, 5:] = boxes, scores
        table[:, 4] = 1 if objectness is None else as_probabilities(objectness, self.keys.output)
        if self.keys.background == "first":
            table[:, 5] = 0  # it keeps its column, so that the classes keep their indices
        check_scores(table[:, 4:])
        return table

    def _decided(self, outputs: Outputs, images: int) -> Floats:
        table = decisions(outputs, images)
        check_scores(table[:, 4])
        if (highest := table[:, 5].max()) >= self.classes:
            raise ModelError(f"labels: there are {self.classes}, but the model gave the class {highest:.0f}")
        # Probe images seldom have detections, so the units can only be checked now.
        edges = np.abs(table[:, :4]).max()
        if edges and (edges <= LARGEST_SHARE) != (self.keys.box_units == "shares"):
            raise ModelError(
                f'box_units: boxes that reach {edges:.3g} aren\'t in {self.keys.box_units}; set "pixels" or "shares"'
            )
        return table


def chosen_outputs(outputs: Outputs, keys: Contract) -> Outputs:
    if not keys.output_name:
        return outputs
    if keys.output_name not in outputs:
        raise ModelError(f"output_name: there is no {keys.output_name!r}; there are {', '.join(outputs)}")
    return {keys.output_name: outputs[keys.output_name]}


def as_probabilities(scores: Floats, kind: str | None) -> Floats:
    """The classes are along the second axis."""
    if kind == "logits":
        scores = scipy.special.softmax(scores.astype(np.float32), axis=1)
    elif kind != "probabilities":
        scores = (scipy.special.expit if kind == "multilabel-logits" else np.exp)(scores.astype(np.float32))
    return scores


def as_edges(boxes: Floats, box_format: str | None) -> Floats:
    """Left, top, right and bottom, along the second axis."""
    first, second = boxes[:, :2], boxes[:, 2:]
    if box_format == "cxcywh":
        first, second = first - second / 2, first + second / 2
    elif box_format == "xywh":
        second = first + second
    elif box_format == "yxyx":
        first, second = first[:, ::-1], second[:, ::-1]
    return np.concatenate([first, second], axis=1)
