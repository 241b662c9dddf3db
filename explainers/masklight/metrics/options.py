"""How maps are scored. Every evaluation states its protocol."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from masklight.core.arrays import Floats, Integers, ascending_order
from masklight.core.schema import AnyCase, Count, OneOrMany, Schema
from masklight.perturbations.fills import Fill, FillSettings, Seed, Sigma

MetricName = Literal["insertion-deletion", "conservation-occlusion", "location", "ablation", "neutral"]
Metric = Annotated[MetricName, AnyCase]
Threshold = Annotated[float, Field(ge=0, le=1)]
USUAL_METRICS: tuple[MetricName, ...] = ("insertion-deletion", "conservation-occlusion", "location", "ablation")
TIE_STREAM = 2  # keeps the shuffle of ties apart from the masks' and the fills' random numbers


class MetricOptions(Schema):
    metrics: Annotated[tuple[Metric, ...], OneOrMany] = USUAL_METRICS
    steps: Count = 100
    neutral_steps: Count = 20
    insertion_fill: Fill = "blur"
    deletion_fill: Fill = "zero"
    thresholds: Annotated[tuple[Threshold, ...], OneOrMany, Field(max_length=101)] = (0.25, 0.5, 0.75)
    threshold_fills: Annotated[tuple[Fill, ...], OneOrMany, Field(max_length=5)] = ("zero", "speckle", "blur")
    ablation_fill: Fill = "clutter"
    scaling: Annotated[Literal["positive", "min-max"], AnyCase] = "positive"
    tolerance: Annotated[float, Field(ge=0)] = 0
    select: Annotated[tuple[str, ...], OneOrMany] = ()
    baselines: bool = False
    metric_blur_sigma: Sigma = 5
    metric_noise: Annotated[Literal["gaussian", "exponential"], AnyCase] = "gaussian"
    seed: Seed = 0

    @property
    def fill_settings(self) -> FillSettings:
        return FillSettings(seed=self.seed, blur_sigma=self.metric_blur_sigma, noise=self.metric_noise)

    def scaled(self, saliency: Floats) -> Floats:
        """In 0..1; all zero if the map has nothing to scale."""
        raised = saliency.astype(np.float64) - saliency.min() if self.scaling == "min-max" else np.maximum(saliency, 0)
        scaled: Floats = raised / (raised.max() or 1)
        return scaled

    def tie_breaker(self) -> np.random.Generator:
        """Ties fall in a seeded random order: pixel order would favour the top of the image."""
        return np.random.default_rng([self.seed, TIE_STREAM])

    def ranks(self, saliency: Floats) -> Integers:
        """0 for the most salient pixel."""
        shuffled = self.tie_breaker().permutation(saliency.size)
        order = ascending_order(-saliency.take(shuffled))
        ranks = np.empty(saliency.size, np.int32)
        ranks[shuffled[order]] = np.arange(saliency.size)
        return ranks.reshape(saliency.shape)
