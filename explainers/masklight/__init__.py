"""Saliency maps, their scores and audits for black-box image classifiers and detectors."""

import os

# onnxruntime reads this when it is imported; its API call for the same purpose comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from masklight.auditing.api import audit, merge, report
from masklight.auditing.diff import diff
from masklight.auditing.result import AuditResult, Finding
from masklight.auditing.sources import AuditError
from masklight.core.errors import (
    Cancelled,
    DeviceError,
    DigestMismatch,
    EndpointUnavailable,
    InvalidInput,
    LimitExceeded,
    MasklightError,
    ModelError,
)
from masklight.core.job import Job
from masklight.core.limits import Limits
from masklight.model import Model, load
from masklight.scenes.api import explain_scene
from masklight.scenes.sites import SceneResult
from masklight.version import __version__
from masklight_api import (
    Ablation,
    Box,
    Comparison,
    Detection,
    Drop,
    Evaluation,
    Explainer,
    Explanation,
    ModelInfo,
    Prediction,
    Provenance,
    Reason,
    Segment,
)

__all__ = [
    "Ablation",
    "AuditError",
    "AuditResult",
    "Box",
    "Cancelled",
    "Comparison",
    "Detection",
    "DeviceError",
    "DigestMismatch",
    "Drop",
    "EndpointUnavailable",
    "Evaluation",
    "Explainer",
    "Explanation",
    "Finding",
    "InvalidInput",
    "Job",
    "LimitExceeded",
    "Limits",
    "MasklightError",
    "Model",
    "ModelError",
    "ModelInfo",
    "Prediction",
    "Provenance",
    "Reason",
    "SceneResult",
    "Segment",
    "__version__",
    "audit",
    "diff",
    "explain_scene",
    "load",
    "merge",
    "report",
]
