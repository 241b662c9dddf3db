"""What calls return. The fields are those of the messages in masklight.proto, which describes each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Struct
from numpy.typing import NDArray

from masklight_client.requests import Box
from masklight_client.v1 import masklight_pb2 as pb
from masklight_client.wire import from_struct, from_tensor

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Provenance:
    model: str
    model_digest: str
    device: str
    precision: str
    version: str
    conversion: list[str]


@dataclass(frozen=True, eq=False)
class _Result:
    label: str
    score: float
    forwards: int
    warnings: list[str]
    provenance: Provenance


@dataclass(frozen=True, eq=False)
class Prediction(_Result):
    target: int
    probabilities: Floats
    outputs: Floats
    labels: list[str]


@dataclass(frozen=True, eq=False)
class Explanation(_Result):
    target: int | tuple[int, ...]
    saliency: NDArray[np.float32]
    standard_error: NDArray[np.float32] | None
    stability: float
    informative: bool
    seen: Box
    evidence_share: dict[str, float]
    area_share: dict[str, float]
    top_label: str
    top_score: float
    method: str
    options: dict[str, Any]
    details: dict[str, Any]


@dataclass(frozen=True)
class Drop:
    threshold: float
    fill: str
    conservation: float
    occlusion: float


@dataclass(frozen=True, eq=False)
class Ablation:
    score: float
    top_class: int
    top_label: str
    probabilities: Floats


@dataclass(frozen=True, eq=False)
class Evaluation(_Result):
    name: str
    target: int | tuple[int, ...]
    protocol: dict[str, Any]
    insertion_auc: float | None
    deletion_auc: float | None
    overall: float | None
    insertion_curve: Floats | None
    deletion_curve: Floats | None
    drops: list[Drop]
    proportion: float | None
    pointing_hit: bool | None
    evidence_share: dict[str, float]
    area_share: dict[str, float]
    ablations: dict[str, Ablation]
    explanation: Explanation | None
    baselines: dict[str, "Evaluation"]


@dataclass(frozen=True)
class MethodInfo:
    name: str
    white_box: bool
    unavailable: str | None
    options: list[str]


@dataclass(frozen=True)
class ModelInfo:
    name: str
    error: str | None
    digest: str
    device: str
    labels: list[str]
    contract: dict[str, Any]
    methods: list[MethodInfo]
    weights_digest: str
    version: str


_CLASSES = {
    kind.__name__: kind
    for kind in (Box, Provenance, Prediction, Explanation, Drop, Ablation, Evaluation, MethodInfo, ModelInfo)
}


def decode(value: Any) -> Any:
    """A message, or a field of one, as plain values and the classes above."""
    if isinstance(value, pb.Tensor):
        return from_tensor(value).copy()
    if isinstance(value, Struct):
        return from_struct(value)
    if isinstance(value, Message):
        fields: dict[str, Any] = {
            field.name: None
            if field.has_presence and not value.HasField(field.name)
            else decode(getattr(value, field.name))
            for field in value.DESCRIPTOR.fields
        }
        if isinstance(classes := fields.get("target"), list):
            fields["target"] = classes[0] if len(classes) == 1 else tuple(classes)
        return _CLASSES[value.DESCRIPTOR.name](**fields)
    if isinstance(value, Mapping):
        return {key: decode(value[key]) for key in sorted(value)}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [decode(item) for item in value]
    return value
