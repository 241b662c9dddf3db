"""The thin SDK of the Masklight service: NumPy in and out."""

from masklight_client.aio import AsyncClient
from masklight_client.client import Client
from masklight_client.errors import (
    DeadlineExceeded,
    FailedPrecondition,
    InvalidArgument,
    MasklightError,
    NotFound,
    ResourceExhausted,
    ServerError,
    Unavailable,
)
from masklight_client.requests import Box
from masklight_client.results import Drop, Evaluation, Explanation, MethodInfo, ModelInfo, Prediction, Provenance

__all__ = [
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
    "Prediction",
    "Provenance",
    "ResourceExhausted",
    "ServerError",
    "Unavailable",
]
