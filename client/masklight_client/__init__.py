"""The thin SDK of the Masklight service: NumPy in and out."""

from masklight_client.aio import AsyncClient
from masklight_client.client import Client
from masklight_client.errors import (
    DeadlineExceeded,
    FailedPrecondition,
    InvalidArgument,
    MasklightError,
    NotFound,
    Overloaded,
    ResourceExhausted,
    ServerError,
    Unauthenticated,
    Unavailable,
)
from masklight_client.requests import Box
from masklight_client.results import (
    Ablation,
    Drop,
    Evaluation,
    Explanation,
    MethodInfo,
    ModelInfo,
    Prediction,
    Provenance,
)

__all__ = [
    "Ablation",
    "AsyncClient",
    "Box",
    "Client",
    "DeadlineExceeded",
    "Drop",
    "Evaluation",
    "Explanation",
    "FailedPrecondition",
    "InvalidArgument",
    "MasklightError",
    "MethodInfo",
    "ModelInfo",
    "NotFound",
    "Overloaded",
    "Prediction",
    "Provenance",
    "ResourceExhausted",
    "ServerError",
    "Unauthenticated",
    "Unavailable",
]
