"""Protobuf messages as the result classes that the library has too."""

from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Struct

import masklight_api
from masklight_client.v1 import masklight_pb2 as pb
from masklight_client.wire import from_struct, from_tensor


def decode(value: Any) -> Any:
    """A message, or a field of one, as plain values and the class of the same name."""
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
        return getattr(masklight_api, value.DESCRIPTOR.name)(**fields)
    if isinstance(value, Mapping):
        return {key: decode(value[key]) for key in sorted(value)}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [decode(item) for item in value]
    return value
