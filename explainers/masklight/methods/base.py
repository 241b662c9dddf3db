"""What all methods share: their options, and the form of their answer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from masklight.arrays import Floats
from masklight.case import Case
from masklight.contract.classifier import Classifier
from masklight.estimators.average import weighted_average
from masklight.estimators.estimate import Estimate
from masklight.fills import Fill, FillSettings
from masklight.masks.base import SummableMasks
from masklight.schema import AnyCase, Count, Schema

Estimator = Annotated[Literal["centred", "paper"], AnyCase]


class Options(Schema):
    def resolved(self, case: Case) -> Self:
        """With the defaults that depend on the image filled in, and the limits checked."""
        return self


class MaskingOptions(Options, FillSettings):
    fill: Fill = "zero"


class SamplingOptions(MaskingOptions):
    masks: Count = 2000
    keep_probability: Annotated[float, Field(ge=0.001, le=0.999)] = 0.5

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


class AveragingOptions(SamplingOptions):
    estimator: Estimator = "centred"

    def average(self, masks: SummableMasks, weights: Floats, unmasked: float) -> Estimate:
        return weighted_average(masks, weights, unmasked, self.keep_probability, centred=self.estimator == "centred")


@dataclass(frozen=True)
class Maps:
    maps: list[Estimate]  # one for each target, of the model's input size
    scores: Floats | None = None  # [masks, targets], which tell whether the model noticed the masks at all
    details: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Method:
    run: Callable[[Case, Any], Maps]
    options: type[Options]
    # White-box methods only: opens a model's graph, or says why the method can't apply to it.
    open_graph: Callable[[Classifier], object] | None = None
