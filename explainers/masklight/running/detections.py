"""A detector's boxes between the image as sent and the chip: what it found, and the caller's targets."""

from collections.abc import Sequence

import numpy as np

from masklight.backends.black_box import BlackBox
from masklight.contract.proposals import DetectorOutput
from masklight.core.arrays import Floats
from masklight.core.errors import InvalidInput
from masklight.images.chip import Chip
from masklight.objectives import resolve_target
from masklight.objectives.base import Objective
from masklight.objectives.detection import InBox
from masklight_api import Box, Detection

CANT_DETECT = "target: a box is a target for a detector, and this model is a classifier; give the box as the window"


def found_in(model: BlackBox, chip: Chip, outputs: Floats) -> list[InBox]:
    """The strongest first. A box is cut to the chip, and dropped if it lies in the padding."""
    assert isinstance(model.output, DetectorOutput)
    found = []
    for shares, score, index in zip(*model.output.detections(outputs), strict=True):
        edges = model.input.from_shares(shares, chip.size).clip(0, 2 * chip.size[::-1])
        if (edges[2:] > edges[:2]).all():
            xyxy, label = chip.edges_in_image(edges).tolist(), model.labels[index]
            detection = Detection(_rounded(xyxy), label, float(score), int(index), xyxy)
            found.append(InBox(model.output, (int(index),), label, detection, edges, model.input, chip.size))
    return found


def asked_for(detection: Detection, model: BlackBox, chip: Chip) -> InBox:
    """Without a class yet, if the caller named none."""
    if not isinstance(model.output, DetectorOutput):
        raise InvalidInput(CANT_DETECT)
    box, xyxy = detection.box, list(detection.xyxy)
    if len(xyxy) != 4 or not np.isfinite(xyxy).all() or _rounded(xyxy) != box:  # the caller has moved it
        xyxy = [box.column_start, box.row_start, box.column_stop, box.row_stop]
    edges = chip.edges_in_chip(np.array(xyxy, float)).clip(0, 2 * chip.size[::-1])
    if min(box.size) <= 0 or not (edges[2:] > edges[:2]).all():
        raise InvalidInput(f"target: {box} is empty, or lies outside the part of the image that the model sees")
    unnamed = InBox(model.output, (), "", Detection(box, xyxy=xyxy), edges, model.input, chip.size)
    index, label = detection.class_index, detection.label
    if index is not None and 0 <= index < len(model.labels) and model.labels[index] == label:
        label = None  # two classes may share it
    if label is None and index is None:
        return unnamed
    named = resolve_target(index if label is None else label, model.output, model.labels)
    return unnamed.of_classes(named.classes, named.label)


def settled(targets: Sequence[Objective], model: BlackBox, chip: Chip, outputs: Floats) -> list[Objective]:
    """A class stands for its strongest detection, no target for the strongest of all, and a bare box for its class."""
    found = [] if targets and all(isinstance(each, InBox) for each in targets) else found_in(model, chip, outputs)

    def in_box(target: Objective | None) -> InBox:
        if isinstance(target, InBox):
            if target.classes:
                return target
            if not (confidences := target.class_probabilities(outputs[None])[0]).any():
                raise InvalidInput(f"target: the detector proposes nothing at {target.detection.box}; give a label")
            return target.of_classes([int(confidences.argmax())], model.labels[confidences.argmax()])
        for each in found:
            if target is None or each.classes[0] in target.classes:
                return each
        raise InvalidInput(
            f"target: the detector finds {f'no {target.label}' if target else 'nothing'} with a score of "
            f"{model.keys.min_score:g} or more; to ask why, give a Detection with your own box and label"
        )

    return [each.seen_in(outputs) for each in list(map(in_box, targets)) or [in_box(None)]]


def _rounded(xyxy: Sequence[float]) -> Box:
    left, top, right, bottom = map(round, xyxy)
    return Box(top, max(bottom, top + 1), left, max(right, left + 1))
