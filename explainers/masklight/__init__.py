"""Saliency maps, and their scores, for black-box ONNX image classifiers."""

import os

# onnxruntime reads this when it is imported; its API call for the same purpose comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from masklight.errors import (
    Cancelled,
    DeviceError,
    DigestMismatch,
    InvalidInput,
    LimitExceeded,
    MasklightError,
    ModelError,
)
from masklight.images.box import Box
from masklight.limits import Limits
from masklight.model import Model, load
from masklight.results import Ablation, Drop, Evaluation, Explanation, Prediction, Provenance
from masklight.runtime.job import Job
from masklight.version import __version__

__all__ = [
    "Ablation",
    "Box",
    "Cancelled",
    "DeviceError",
    "DigestMismatch",
    "Drop",
    "Evaluation",
    "Explanation",
    "InvalidInput",
    "Job",
    "LimitExceeded",
    "Limits",
    "MasklightError",
    "Model",
    "ModelError",
    "Prediction",
    "Provenance",
    "__version__",
    "load",
]
