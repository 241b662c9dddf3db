"""A caller's arguments as protobuf messages."""

import os
from collections.abc import Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import Message

from masklight_api.box import BOX_FORMS, as_box, as_boxes
from masklight_api.detection import as_detection
from masklight_api.options import Image, MethodSpec, Target
from masklight_client.errors import InvalidArgument
from masklight_client.scenes import cut_if_large
from masklight_client.v1 import masklight_pb2 as pb
from masklight_client.wire import to_struct, to_tensor

METHOD_FIELDS = [field.name for field in pb.Method.DESCRIPTOR.fields if field.name not in ("name", "options")]


def predict_request(model: str, image: Image, options: dict[str, Any]) -> pb.PredictRequest:
    request = _message(pb.PredictRequest, _subject(model, image, options))
    if options:
        raise InvalidArgument(f"{min(options)!r}: not an option of predict")
    return request


def explain_request(
    model: str, image: Image, target: Target | None, targets: Sequence[Target] | None, options: dict[str, Any]
) -> pb.ExplainRequest:
    if targets is None:
        targets = [] if target is None else [target]
    elif target is not None or isinstance(targets, str) or not isinstance(targets, Sized):
        raise InvalidArgument("targets: give a list, and no target beside it")
    fields = _subject(model, image, options) | _of_maps(options)
    return _message(pb.ExplainRequest, fields | {"targets": list(map(_target, targets)), "method": _method(options)})


def evaluate_request(
    model: str,
    image: Image,
    maps: Mapping[str, Image],
    methods: Sequence[MethodSpec],
    target: Target | None,
    options: dict[str, Any],
) -> pb.EvaluateRequest:
    candidates = [_message(pb.Candidate, {"name": name, "saliency": _image(maps[name], "saliency")}) for name in maps]
    for spec in methods:
        own = {"method": spec} if isinstance(spec, str) else dict(spec)
        candidates.append(_message(pb.Candidate, {"name": own.pop("name", None), "method": _method(own)}))
    fields = _subject(model, image, options) | _of_maps(options) | {"candidates": candidates}
    fields["target"] = None if target is None else _target(target)
    return _message(pb.EvaluateRequest, fields | {"options": to_struct(_given(options))})


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def read_file(path: str | os.PathLike[str], field: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as failure:
        raise InvalidArgument(f"{field}: can't read {os.fspath(path)}: {failure.strerror}") from None


def _message[AnyMessage: Message](kind: type[AnyMessage], fields: Mapping[str, Any]) -> AnyMessage:
    """protobuf doesn't say which field it refuses, so find out."""
    try:
        return kind(**fields)
    except TypeError, ValueError:
        for name, value in fields.items():
            try:
                kind(**{name: value})
            except (TypeError, ValueError) as failure:
                raise InvalidArgument(f"{name}: can't send {value!r:.60} ({failure})") from None
        raise


def _subject(model: str, image: Image, options: dict[str, Any]) -> dict[str, Any]:
    """The fields that every call about an image has. They are taken out of `options`."""
    window = options.pop("window", None)
    if box := as_box(window):
        image = cut_if_large(image, box)
    return {
        "model": model,
        "image": _image(image, "image"),
        "input": options.pop("input", None),
        "window": None if window is None else _box(window, "window"),
        "model_digest": options.pop("model_digest", None),
    }


def _of_maps(options: dict[str, Any]) -> dict[str, Any]:
    """The fields that Explain and Evaluate share. They are taken out of `options`."""
    versus, segments = options.pop("versus", None), options.pop("segments", None)
    fields: dict[str, Any] = {
        "region": _region(options),
        "versus": None if versus is None else _target(versus, "versus"),
    }
    if isinstance(segments, str) and segments.strip().lower() == "scatterers":
        fields["segments"] = pb.Segments(scatterers=True)
    elif segments is not None:
        fields["segments"] = pb.Segments(image=_image(segments, "segments"))
    return fields


def _image(source: Image, field: str) -> pb.Image:
    if isinstance(source, bytes):
        return pb.Image(file=source)
    if isinstance(source, str | os.PathLike):
        return pb.Image(file=read_file(source, field))
    return pb.Image(tensor=to_tensor(np.asarray(source), field))


def _box(value: Any, field: str) -> pb.Box:
    if not (box := as_box(value)):
        raise InvalidArgument(f"{field}: {BOX_FORMS}")
    return _message(pb.Box, vars(box))


def _region(options: dict[str, Any]) -> pb.Region | None:
    region, labels = options.pop("region", None), options.pop("region_labels", None)
    if options.pop("segment", False):
        if region is not None:
            raise InvalidArgument("segment: give a region or ask for the segmentation, not both")
        return pb.Region(segment=True)
    if region is None:
        return None
    if (boxes := as_boxes(region)) is not None:
        return pb.Region(boxes=[_box(box, "region") for box in boxes])
    return _message(pb.Region, {"image": _image(region, "region"), "labels": labels})


def _target(target: Any, field: str = "target") -> pb.Target:
    if detection := as_detection(target):
        return pb.Target(detection=_message(pb.Detection, vars(detection) | {"box": _box(detection.box, field)}))
    members = list(target) if isinstance(target, list | tuple | range) or np.ndim(target) == 1 else [target]
    labels = [member for member in members if isinstance(member, str)]
    indices = [member for member in members if isinstance(member, int | np.integer) and not isinstance(member, bool)]
    if len(labels) + len(indices) < len(members):
        raise InvalidArgument(f"{field}: give a class index, a label or a list of them, not {target!r:.60}")
    return _message(pb.Target, {"indices": indices, "labels": labels})


def _method(options: dict[str, Any]) -> pb.Method:
    name = options.pop("method", None)
    common = {key: options.pop(key, None) for key in METHOD_FIELDS}
    return _message(pb.Method, {"name": name, **common, "options": to_struct(options)})
