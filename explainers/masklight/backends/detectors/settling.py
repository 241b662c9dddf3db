"""Completes a detector's contract from its layout's conventions, and from what it returns for probe images."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from masklight.backends.detectors.decisions import decisions
from masklight.backends.detectors.decoder import LARGEST_SHARE, Decoder, as_edges, as_probabilities, chosen_outputs
from masklight.backends.detectors.layouts import LAYOUTS, Found, Outputs
from masklight.backends.probing import probe_images
from masklight.contract.inputs import InputSpec, with_keys
from masklight.contract.keys import Contract, OutputKind, refuse_detector_keys
from masklight.contract.proposals import DetectorOutput
from masklight.contract.scores import is_distribution, within_unit
from masklight.core.arrays import Array, Floats, Size
from masklight.core.call import checkpoint, current_call
from masklight.core.errors import EndpointUnavailable, Hung, ModelError
from masklight.core.workers import Workers

MIN_SCORE, NMS_IOU = 0.25, 0.45
UNNAMED_CLASSES = 1000  # a graph with its own suppression doesn't show how many it has
MULTIPLES = (1, 2, 4, 8, 16, 32, 64)
NEARLY_ALL = 0.9  # of the proposals; a network's least confident boxes may be inside out


@dataclass(frozen=True)
class Detector:
    decoder: Decoder
    output: DetectorOutput
    reasons: dict[str, str]


def settle_detector(
    keys: Contract, spec: InputSpec, size: Size, run: Callable[[Array], Outputs], workers: Workers
) -> Detector | None:
    """None unless `keys` name a layout. `run` gives the outputs for a batch."""
    if not keys.detector:
        refuse_detector_keys(keys)
        return None
    conventions = _conventions(keys, spec)
    keys = keys.model_copy(update=conventions)
    spec, images = with_keys(spec, keys), spec.fixed_batch or 1

    def outputs_for(image: Floats) -> Outputs:
        return current_call().run(workers, functools.partial(run, spec.arrange(np.repeat(image[None], images, axis=0))))

    probes = [chosen_outputs(outputs_for(image), keys) for image in probe_images(spec, size)]
    if keys.detector == "end-to-end":
        tables = np.concatenate([decisions(each, images) for each in probes])
        inferred, classes = _of_decisions(keys, probes[0], tables), len(keys.labels or ()) or UNNAMED_CLASSES
        has_objectness = True
    else:
        parts = zip(*(LAYOUTS[keys.detector or ""](each, size) for each in probes), strict=True)
        boxes, scores, objectness = (np.concatenate(part) if part[0] is not None else np.zeros(0) for part in parts)
        inferred = _of_scores(keys, scores) | _of_boxes(keys, Found(boxes, scores))
        classes = np.size(scores, 1) - ((keys.background or inferred["background"]) == "last")
        has_objectness = bool(objectness.size)
    inferred = {key: value for key, value in inferred.items() if getattr(keys, key) is None}
    keys = keys.model_copy(update=inferred)
    keys = keys.model_copy(update={"labels": _labels(keys, classes)})
    decoder = Decoder(keys, spec, classes)
    if not (spec.height and spec.width):
        decoder = replace(decoder, spec=replace(spec, multiple=_multiple(decoder, outputs_for)))
    assert keys.output
    output = DetectorOutput(
        keys.output_name or "",
        keys.output,
        classes,
        exclusive=False,
        has_objectness=has_objectness,
        decided=keys.detector == "end-to-end",
        min_score=keys.min_score or MIN_SCORE,
        nms_iou=keys.nms_iou or NMS_IOU,
    )
    reasons = dict.fromkeys(conventions, f"the default for {keys.detector}") | dict.fromkeys(inferred, "probe images")
    return Detector(decoder, output, reasons)


def _conventions(keys: Contract, spec: InputSpec) -> dict[str, Any]:
    """Those of each layout's own repository, for the keys that the contract leaves out."""
    is_yolo, stated = (keys.detector or "").startswith("yolo"), keys.model_fields_set
    # DETR is trained not to repeat itself, so like a graph with its own suppression it needs none.
    usual: dict[str, Any] = {
        "min_score": MIN_SCORE,
        "nms_iou": 1 if keys.detector in ("detr", "end-to-end") else NMS_IOU,
    }
    if is_yolo and spec.height and spec.width:
        usual["fit"] = "letterbox"
    if is_yolo or keys.detector == "detr":
        usual["box_format"] = "cxcywh"
    if keys.detector == "yolox":
        usual |= {"box_units": "pixels"} | (
            {"align": "top-left"} if (keys.fit or usual.get("fit")) == "letterbox" else {}
        )
        if spec.channels == 3 and stated.isdisjoint(["scale", "mean", "std"]):
            usual |= {"channels": "bgr", "scale": 255.0}
    return {key: value for key, value in usual.items() if key not in stated}


def _of_decisions(keys: Contract, outputs: Outputs, tables: Floats) -> dict[str, Any]:
    of_tensorflow, reach = "detection_boxes" in outputs, np.abs(tables[:, :4]).max()
    in_shares = reach <= LARGEST_SHARE if reach else of_tensorflow
    return {
        "output": "probabilities",
        "box_format": "yxyx" if of_tensorflow and in_shares else "xyxy",
        "box_units": "shares" if in_shares else "pixels",
    }


def _of_scores(keys: Contract, scores: Floats) -> dict[str, Any]:
    """Most proposals are of nothing. So a sigmoid's logits are mostly negative, and a softmax has a column for that."""
    columns, winners = scores.shape[1], scores.argmax(axis=1)
    first_wins, last_wins = ((winners == column).mean() > 0.5 for column in (0, columns - 1))
    one_label_short = len(keys.labels or ()) == columns - 1
    kind: OutputKind | None = keys.output
    if not kind and ((keys.detector or "").startswith("yolo") or (within_unit(scores) and keys.detector != "detr")):
        kind = "probabilities"
    elif not kind:
        independent = columns == 1 or (np.median(scores.max(axis=1)) < 0 and not one_label_short)
        kind = "multilabel-logits" if independent else "logits"
    if keys.detector == "detr":
        return {"output": kind, "background": "last" if kind != "multilabel-logits" else "none"}
    rows = as_probabilities(scores, kind).swapaxes(1, 2).reshape(-1, columns)
    has_background = keys.detector == "boxes-scores" and (one_label_short or is_distribution(rows)) and columns > 1
    background = "last" if last_wins else "first" if first_wins or one_label_short else "none"
    return {"output": kind, "background": background if has_background else "none"}


def _of_boxes(keys: Contract, found: Found) -> dict[str, Any]:
    def are_upright(box_format: str) -> bool:
        edges = as_edges(found.boxes, box_format)
        return bool((edges[:, 2:] >= edges[:, :2]).all(axis=1).mean() >= NEARLY_ALL)

    box_format = next(filter(are_upright, [keys.box_format] if keys.box_format else ["xyxy", "cxcywh"]), None)
    if box_format is None:
        raise ModelError(
            "box_format: read so, many boxes end before they begin; set another, or another detector. "
            "If they are offsets from anchors, export the graph with its decoding"
        )
    reach = np.quantile(np.abs(found.boxes).max(axis=1), NEARLY_ALL)
    return {"box_format": box_format, "box_units": "shares" if 0 < reach <= LARGEST_SHARE else "pixels"}


def _labels(keys: Contract, classes: int) -> tuple[str, ...] | None:
    """They may name the background, or leave it out."""
    labels = keys.labels
    if labels and keys.background == "first" and len(labels) == classes - 1:
        return "background", *labels
    return labels[:-1] if labels and keys.background == "last" and len(labels) == classes + 1 else labels


def _multiple(decoder: Decoder, outputs_for: Callable[[Floats], Outputs]) -> int:
    """What a free side must be a multiple of, for the network's scales to fit each other."""
    spec = decoder.spec

    def runs_at(side: int) -> bool:
        size = (spec.height or side, spec.width or side)
        try:
            decoder.tables(outputs_for(probe_images(spec, size)[0]), spec.batch_shape(spec.fixed_batch or 1, size))
        except EndpointUnavailable, Hung:
            raise
        except Exception:  # onnxruntime's errors share no narrower base
            checkpoint()
            return False
        return True

    return next((step for step in MULTIPLES if runs_at(128 + step) and runs_at(128 - step)), MULTIPLES[-1])
