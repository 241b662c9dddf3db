"""What the library returns."""

from dataclasses import dataclass, field
from typing import Any

from masklight.arrays import Floats
from masklight.images.box import Box


@dataclass(frozen=True)
class Provenance:
    """What made a result."""

    model: str
    model_digest: str
    device: str
    precision: str
    version: str
    conversion: list[str]


@dataclass(frozen=True, eq=False)
class Prediction:
    """The probability of each class. `target`, `label` and `score` are those of the top class."""

    probabilities: Floats
    outputs: Floats
    labels: list[str]
    target: int
    label: str
    score: float
    forwards: int
    warnings: list[str]
    provenance: Provenance


@dataclass(frozen=True, eq=False)
class Explanation:
    """A saliency map for one target: positive is evidence for it, negative against, zero no effect."""

    saliency: Floats
    standard_error: Floats | None
    stability: float
    informative: bool
    seen: Box
    evidence_share: dict[str, float]
    area_share: dict[str, float]
    target: int | tuple[int, ...]
    label: str
    score: float
    top_label: str
    top_score: float
    method: str
    options: dict[str, Any]
    details: dict[str, Any]
    forwards: int
    warnings: list[str]
    provenance: Provenance


@dataclass(frozen=True)
class Drop:
    """The relative drop of the score when only (conservation), or all but (occlusion), the salient pixels stay."""

    threshold: float
    fill: str
    conservation: float
    occlusion: float


@dataclass(frozen=True, eq=False)
class Ablation:
    """What the model makes of the image with one region replaced."""

    score: float
    top_class: int
    top_label: str
    probabilities: Floats


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores of one map. A metric that wasn't asked for, or lacks its region, is None or empty."""

    name: str
    target: int | tuple[int, ...]
    label: str
    score: float
    protocol: dict[str, Any]
    forwards: int
    warnings: list[str]
    provenance: Provenance
    insertion_auc: float | None = None
    deletion_auc: float | None = None
    overall: float | None = None
    insertion_curve: Floats | None = None
    deletion_curve: Floats | None = None
    drops: list[Drop] = field(default_factory=list)
    proportion: float | None = None
    pointing_hit: bool | None = None
    evidence_share: dict[str, float] = field(default_factory=dict)
    area_share: dict[str, float] = field(default_factory=dict)
    ablations: dict[str, Ablation] = field(default_factory=dict)
    explanation: Explanation | None = None
    baselines: dict[str, "Evaluation"] = field(default_factory=dict)
