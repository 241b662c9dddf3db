"""What the library and the SDK share: a model's calls, their options and results, and the errors' base."""

from masklight_api.box import Box
from masklight_api.detection import Detection
from masklight_api.errors import MasklightError, Reason
from masklight_api.explainer import Explainer
from masklight_api.results import (
    Ablation,
    Backdrop,
    Comparison,
    Drop,
    Evaluation,
    Explanation,
    MethodInfo,
    ModelInfo,
    Prediction,
    Provenance,
    Segment,
)

__all__ = [
    "Ablation",
    "Backdrop",
    "Box",
    "Comparison",
    "Detection",
    "Drop",
    "Evaluation",
    "Explainer",
    "Explanation",
    "MasklightError",
    "MethodInfo",
    "ModelInfo",
    "Prediction",
    "Provenance",
    "Reason",
    "Segment",
]
