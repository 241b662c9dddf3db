"""The keywords of the calls, as types, so that an editor suggests them. The manual says what each means."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike

from masklight_api.box import Box, BoxLike
from masklight_api.detection import Detection

Image = ArrayLike | bytes | str | os.PathLike[str]
Target = int | str | Sequence[int | str] | Detection | Box | tuple[BoxLike, int | str]  # classes, or a detection
MethodSpec = str | Mapping[str, Any]  # a name, or options with the keys "method" and, to tell two apart, "name"
Fill = Literal["zero", "black", "blur", "speckle", "clutter", "ground", "cloud"]
Noise = Literal["gaussian", "exponential"]
Metric = Literal["insertion-deletion", "conservation-occlusion", "location", "ablation", "neutral"]
Progress = Callable[[int, int], None]  # gets the images scored, and those planned so far


class PredictKeywords(TypedDict, total=False):
    input: Literal["pixels", "radar", "model"] | None
    window: BoxLike | None
    model_digest: str | None
    timeout: float | None
    request_id: str | None  # for a server's log
    job: Any  # a masklight.Job, in the library


class MethodKeywords(PredictKeywords, total=False):
    region: Image | BoxLike | Sequence[BoxLike] | None
    region_labels: Mapping[int, str] | None
    segment: bool
    segments: Image | Literal["scatterers"] | None
    versus: Target | None
    progress: Progress | None
    time_budget: float | None
    min_stability: float | None
    standard_error: bool
    estimator: Literal["centred", "paper"]
    necessity_fill: Fill
    blur_sigma: float
    noise: Noise
    fragments: int
    grid: int
    keep_probability: float
    clusters: int
    levels: int | Sequence[int]
    compactness: float
    sigma: float
    upscaling_offset: float
    patch: int
    stride: int
    kernel_width: float
    ridge: float
    layer: str | None
    windows: bool
    signed: bool
    iterations: int
    area: float


class MetricKeywords(MethodKeywords, total=False):
    metrics: Metric | Sequence[Metric]
    steps: int
    neutral_steps: int
    insertion_fill: Fill
    deletion_fill: Fill
    thresholds: float | Sequence[float]
    threshold_fills: Fill | Sequence[Fill]
    ablation_fill: Fill
    scaling: Literal["positive", "min-max"]
    tolerance: float
    select: str | Sequence[str]
    baselines: bool
    metric_blur_sigma: float
    metric_noise: Noise


class SamplingKeywords(TypedDict, total=False):
    masks: int | None
    fill: Fill | None
    seed: int | None


class ExplainKeywords(MethodKeywords, SamplingKeywords, total=False):
    method: str | None


class EvaluateKeywords(MetricKeywords, SamplingKeywords, total=False):
    pass
