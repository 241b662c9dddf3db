"""The thin SDK of the Masklight service: NumPy in and out."""

from masklight_api import (
    Ablation,
    Box,
    Comparison,
    Drop,
    Evaluation,
    Explanation,
    MethodInfo,
    ModelInfo,
    Prediction,
    Provenance,
    Reason,
    Segment,
)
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
from masklight_client.served import ServedModel

__all__ = [
    "Ablation",
    "AsyncClient",
    "Box",
    "Client",
    "Comparison",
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
    "Reason",
    "ResourceExhausted",
    "Segment",
    "ServedModel",
    "ServerError",
    "Unauthenticated",
    "Unavailable",
]
