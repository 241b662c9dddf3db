"""Protobuf messages to the library's arguments, and its results to protobuf messages."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from masklight import InvalidInput
from masklight.images.formats import Source
from masklight.images.segments import SCATTERERS
from masklight_client.results import decode
from masklight_client.v1 import masklight_pb2 as pb
from masklight_client.wire import from_struct, from_tensor, to_struct, to_tensor

ImageRequest = pb.PredictRequest | pb.ExplainRequest | pb.EvaluateRequest

# Arguments of the library's calls, which a caller's free-form options must not stand in for.
RESERVED = frozenset(
    [
        *("self", "image", "input", "window", "region", "region_labels", "segment", "model_digest", "job", "timeout"),
        *("progress", "request_id"),
        *("method", "methods", "maps", "name", "target", "targets", "versus", "segments"),
    ]
)
STRUCT_FIELDS = ("options", "details", "protocol", "contract")
MESSAGE_MAPS = {"baselines": pb.Evaluation, "ablations": pb.Ablation}  # whose values can't be given as dictionaries


def predict_arguments(request: ImageRequest) -> dict[str, Any]:
    given = {field.name: value for field, value in request.ListFields()}
    return {
        "image": _source(request.image, "image"),
        "input": given.get("input"),
        "window": _box(request.window) if "window" in given else None,
        "model_digest": given.get("model_digest"),
        **(_region(given["region"]) if "region" in given else {}),
        "versus": _target(given["versus"]) if "versus" in given else None,
        "segments": _segments(given["segments"]) if "segments" in given else None,
    }


def explain_arguments(request: pb.ExplainRequest) -> dict[str, Any]:
    targets = [_target(target) for target in request.targets] or None
    return predict_arguments(request) | _method(request.method) | {"targets": targets}


def compare_arguments(request: pb.EvaluateRequest) -> dict[str, Any]:
    candidates = list(request.candidates) or [pb.Candidate()]
    given = [each for each in candidates if each.HasField("saliency")]
    maps = {each.name or "saliency": _source(each.saliency, "saliency") for each in given}
    if len(maps) < len(given):
        raise InvalidInput("candidates: two maps have the same name; give each its own")
    return {
        **predict_arguments(request),
        **_options(request.options),
        "maps": maps,
        "methods": [_method(each.method) | {"name": each.name} for each in candidates if not each.HasField("saliency")],
        "target": _target(request.target) if request.HasField("target") else None,
    }


def encode(value: Any) -> Any:
    """A result, in the form that a message's constructor takes."""
    if isinstance(value, np.ndarray):
        return to_tensor(value)
    if is_dataclass(value):
        return {field.name: _encode_field(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, list):
        return [encode(item) for item in value]
    return value


def _encode_field(result: Any, name: str) -> Any:
    value = getattr(result, name)
    if name in STRUCT_FIELDS and isinstance(value, dict):
        return to_struct(value)
    if name == "target" and not hasattr(result, "probabilities"):  # only a prediction's can't be a group
        return np.atleast_1d(value).tolist()
    if name in MESSAGE_MAPS:
        return {key: MESSAGE_MAPS[name](**encode(item)) for key, item in value.items()}
    return encode(value)


def _source(image: pb.Image, field: str) -> Source:
    if image.WhichOneof("source") is None:
        raise InvalidInput(f"{field}: missing; send a tensor or a file's bytes")
    return image.file if image.HasField("file") else from_tensor(image.tensor, field)


def _box(box: pb.Box) -> dict[str, int]:
    return {field.name: getattr(box, field.name) for field in box.DESCRIPTOR.fields}


def _region(region: pb.Region) -> dict[str, Any]:
    if region.HasField("image") + bool(region.boxes) + region.segment > 1:
        raise InvalidInput("region: give only one of image, boxes and segment")
    if not region.HasField("image"):
        return {"segment": True} if region.segment else {"region": [_box(box) for box in region.boxes]}
    return {"region": _source(region.image, "region"), "region_labels": dict(sorted(region.labels.items()))}


def _segments(segments: pb.Segments) -> Source:
    return SCATTERERS if segments.scatterers else _source(segments.image, "segments")


def _target(target: pb.Target) -> Any:
    if target.HasField("detection"):
        return decode(target.detection)
    return [*target.indices, *target.labels]


def _method(method: pb.Method) -> dict[str, Any]:
    common = {field.name: value for field, value in method.ListFields() if field.name not in ("name", "options")}
    return _options(method.options) | common | {"method": method.name}


def _options(struct: Any) -> dict[str, Any]:
    options: dict[str, Any] = from_struct(struct)
    if reserved := RESERVED & options.keys():
        raise InvalidInput(f"options: {min(reserved)!r} is no option; set the request's own field")
    return options
