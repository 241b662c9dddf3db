"""What the Open Inference Protocol offers over either transport."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from masklight.contract.inputs import TensorInfo
from masklight.contract.keys import Contract, read_text
from masklight.core.arrays import Array
from masklight.core.errors import ModelError

DATATYPES = {
    "FP16": "float16",
    "FP32": "float32",
    "FP64": "float64",
    "UINT8": "uint8",
    "INT32": "int32",
    "INT64": "int64",
}
DEFAULT_CONCURRENCY = 8
DEFAULT_TIMEOUT = 30  # seconds, for one request


class Transient(Exception):
    """A failure that another try may not have."""


@dataclass(frozen=True)
class Metadata:
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    most_images: int | None  # in a batch


@dataclass(frozen=True)
class Answer:
    outputs: dict[str, Array]  # those of a type in DATATYPES
    version: str


class Transport(ABC):
    """Its calls raise `Transient`, `EndpointUnavailable` or, if the model itself fails, `ModelError`."""

    def __init__(self, keys: Contract) -> None:
        self.keys = keys
        self.timeout = keys.timeout or DEFAULT_TIMEOUT

    @abstractmethod
    def metadata(self) -> Metadata: ...

    @abstractmethod
    def infer(self, input_name: str, batch: Array, output_name: str | None) -> Answer: ...

    def authorization(self) -> dict[str, str]:
        """The file is read each time, since tokens are rotated."""
        if not self.keys.token_file:
            return {}
        token = read_text(Path(self.keys.token_file)).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ModelError("token_file: it must hold one line of ASCII, the token")
        return {"authorization": f"Bearer {token}"}


def tensor_info(described: Mapping[str, Any]) -> TensorInfo:
    dims = tuple(side if side > 0 else None for side in described["shape"])
    return TensorInfo(described["name"], DATATYPES.get(described["datatype"], described["datatype"].lower()), dims)


def datatype_of(batch: Array) -> str:
    return next(name for name, element in DATATYPES.items() if element == batch.dtype.name)


def decoded(datatype: str, shape: Any, values: Any) -> Array:
    """From raw bytes, or from a list of numbers."""
    element = np.dtype(DATATYPES[datatype])
    flat = np.frombuffer(values, element) if isinstance(values, bytes) else np.array(values, element)
    return flat.reshape(tuple(shape))
