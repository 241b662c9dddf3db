"""Saliency maps, their scores and audits for black-box image classifiers and detectors."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# onnxruntime reads this when it is imported; its API call for the same purpose comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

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

# Imported on first use, so that explaining one image doesn't wait for them.
_MODULES = {
    **dict.fromkeys(["audit", "merge", "report"], "auditing.api"),
    **dict.fromkeys(["AuditResult", "Finding"], "auditing.result"),
    "AuditError": "auditing.sources",
    "diff": "auditing.diff",
    "explain_scene": "scenes.api",
    "SceneResult": "scenes.sites",
}

if TYPE_CHECKING:
    from masklight.auditing.api import audit, merge, report
    from masklight.auditing.diff import diff
    from masklight.auditing.result import AuditResult, Finding
    from masklight.auditing.sources import AuditError
    from masklight.scenes.api import explain_scene
    from masklight.scenes.sites import SceneResult
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'masklight' has no attribute {name!r}")
        return getattr(importlib.import_module(f"masklight.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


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
