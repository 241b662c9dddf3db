"""Arrays and options as they travel. The server shares this module."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf import struct_pb2
from numpy.typing import NDArray

from masklight_client.errors import InvalidArgument
from masklight_client.v1 import masklight_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["MasklightService"]
DTYPES = (
    *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)


def to_tensor(array: NDArray[Any], field: str = "tensor") -> pb.Tensor:
    if array.dtype.name not in DTYPES:
        raise InvalidArgument(f"{field}: give an array of numbers or a file, not {array.dtype} values")
    data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return pb.Tensor(dtype=array.dtype.name, shape=array.shape, data=data)


def from_tensor(tensor: pb.Tensor, field: str = "tensor") -> NDArray[Any]:
    """A read-only view of the message's bytes."""
    if tensor.dtype not in DTYPES:
        raise InvalidArgument(f"{field}.dtype: choose among {', '.join(DTYPES)}, not {tensor.dtype!r:.60}")
    if not 1 <= len(tensor.shape) <= 8 or min(tensor.shape) < 1:
        raise InvalidArgument(f"{field}.shape: give at least one axis, and no empty one, not {tensor.shape[:8]}")
    dtype, data = np.dtype(tensor.dtype).newbyteorder("<"), tensor.data
    expected = math.prod(tensor.shape) * dtype.itemsize
    if len(data) != expected:
        raise InvalidArgument(
            f"{field}.data: {tensor.dtype} {list(tensor.shape)} takes {expected:,} bytes, not {len(data):,}"
        )
    return np.frombuffer(data, dtype).reshape(tensor.shape)


def to_struct(options: Mapping[str, Any]) -> struct_pb2.Struct:
    struct = struct_pb2.Struct()
    for name, value in options.items():
        try:
            struct[name] = np.asarray(value).tolist() if isinstance(value, np.generic | np.ndarray | range) else value
        except TypeError, ValueError, OverflowError:
            raise InvalidArgument(f"{name}: give a number, text or a list of them, not {value!r:.60}") from None
    return struct


def from_struct(value: Any) -> Any:
    """Plain Python values. A Struct has floats only, so whole numbers come back as integers."""
    if isinstance(value, struct_pb2.Struct):
        return {key: from_struct(item) for key, item in sorted(value.fields.items())}
    if isinstance(value, struct_pb2.ListValue):
        return [from_struct(item) for item in value.values]
    if isinstance(value, struct_pb2.Value):
        kind = value.WhichOneof("kind")
        return None if kind is None or kind == "null_value" else from_struct(getattr(value, kind))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value
