"""What calls return. The fields are those of the messages in masklight.proto, which describes each."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from masklight_api.box import Box
from masklight_api.detection import Detection

if TYPE_CHECKING:
    from masklight_api.figures import Figure

Floats = NDArray[np.floating[Any]]
MAPS = ("saliency", "standard_error")


class _Result:
    def plot(self) -> Figure:
        """A Matplotlib figure of the result, which `savefig` saves."""
        from masklight_api import figures

        return figures.draw(self)

    def to_dict(self, *, maps: bool = True) -> dict[str, Any]:
        """Plain values that JSON can hold, with None for any that isn't finite. `maps=False` leaves the maps out."""
        plain: dict[str, Any] = _plain(self, ("backdrop", *(() if maps else MAPS)))
        return plain

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()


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
class Backdrop:
    """What a figure draws under a map: the image, or its window, at a size for the screen."""

    picture: NDArray[np.uint8]  # grey or RGB
    regions: NDArray[np.uint8] | None  # of the picture's size: 0 for none, or else 1 + an index into `region_names`
    region_names: list[str]
    window: Box | None = None  # where the picture lies in the image as sent


@dataclass(frozen=True, eq=False)
class Prediction(_Result):
    """The probability of each class. `target`, `label` and `score` are those of the top class.

    A detector's `probabilities` and `outputs` are each class's highest confidence anywhere, and its top class is that
    of the first of its `detections`. With none, `target` is None.
    """

    probabilities: Floats
    outputs: Floats
    labels: list[str]
    target: int | None
    label: str
    score: float
    forwards: int
    warnings: list[str]
    provenance: Provenance
    detections: list[Detection] = field(default_factory=list)
    backdrop: Backdrop | None = field(default=None, repr=False)  # only a detector's has one


@dataclass(frozen=True)
class Segment:
    """A row of `Explanation.ranked`: one of the caller's segments, or a scatterer."""

    label: int
    row: float
    column: float
    effect: float
    interval: list[float]


@dataclass(frozen=True, eq=False)
class Explanation(_Result):
    """A saliency map for one target: positive is evidence for it, negative against, zero no effect."""

    saliency: Floats = field(repr=False)
    standard_error: Floats | None = field(repr=False)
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
    versus: str | None = None
    ranked: list[Segment] = field(default_factory=list)
    detection: Detection | None = None
    backdrop: Backdrop | None = field(default=None, repr=False)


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
class Evaluation(_Result):
    """The scores of one map. A metric that wasn't asked for, or lacks its region, is None or empty."""

    name: str
    target: int | tuple[int, ...]
    label: str
    score: float
    protocol: dict[str, Any]
    forwards: int
    warnings: list[str]
    provenance: Provenance
    versus: str | None = None
    insertion_auc: float | None = None
    deletion_auc: float | None = None
    overall: float | None = None
    neutral: float | None = None
    neutral_by_fill: dict[str, float] = field(default_factory=dict)
    insertion_curve: Floats | None = field(default=None, repr=False)
    deletion_curve: Floats | None = field(default=None, repr=False)
    drops: list[Drop] = field(default_factory=list)
    proportion: float | None = None
    pointing_hit: bool | None = None
    evidence_share: dict[str, float] = field(default_factory=dict)
    area_share: dict[str, float] = field(default_factory=dict)
    ablations: dict[str, Ablation] = field(default_factory=dict)
    explanation: Explanation | None = None
    baselines: dict[str, Evaluation] = field(default_factory=dict)
    # A map of the caller's, scaled down to its backdrop. A method's map is in `explanation`.
    sketch: Floats | None = field(default=None, repr=False)
    seen: Box | None = None
    detection: Detection | None = None
    backdrop: Backdrop | None = field(default=None, repr=False)


class Comparison(_Result, dict[str, Evaluation]):
    """Evaluations by name."""


@dataclass(frozen=True)
class MethodInfo:
    name: str
    white_box: bool
    unavailable: str | None  # why it can't apply to the model
    options: list[str]


@dataclass(frozen=True)
class ModelInfo:
    name: str
    error: str | None  # why a server couldn't load it
    digest: str
    device: str
    labels: list[str]
    contract: dict[str, Any]
    methods: list[MethodInfo]
    weights_digest: str
    version: str
    input_dtype: str
    input_shape: list[int]  # with 0 for the batch, and for a side of any length


def headline(result: Explanation | Evaluation | Prediction) -> str:
    if isinstance(result, Prediction) and (result.detections or result.target is None):
        return {0: "no detection", 1: "1 detection"}.get(count := len(result.detections), f"{count:,} detections")
    text = f"{result.label}: {result.score:.3f}"
    if not isinstance(result, Prediction) and result.detection:
        text += f" at {result.detection.box}"
    if isinstance(result, Explanation) and result.top_label != result.label:
        text += f" (the top class is {result.top_label}: {result.top_score:.3f})"
    if not isinstance(result, Prediction) and result.versus is not None:
        text += f", versus {result.versus}"
    return text


def _plain(value: Any, left_out: tuple[str, ...]) -> Any:
    if is_dataclass(value):
        names = (each.name for each in fields(value) if each.name not in (*left_out, "sketch"))
        return {name: _plain(getattr(value, name), left_out) for name in names}
    if isinstance(value, Mapping):
        return {key: _plain(item, left_out) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return (value if np.isfinite(value).all() else np.where(np.isfinite(value), value, np.array(None))).tolist()
    if isinstance(value, list | tuple):
        return [_plain(item, left_out) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
