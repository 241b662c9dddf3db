"""What all methods share: their options, and the form of their answer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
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
        """With the defaults that depend on the image filled in."""
        return self

    def working_bytes(self, case: Case) -> int:
        """An upper estimate of what the method allocates on the host, beside its fills and its batches."""
        return prod(case.size) * (64 + 32 * len(case.targets)) + 4 * case.chip.tensor.nbytes


class MaskingOptions(Options, FillSettings):
    fill: Fill = "zero"


class SamplingOptions(MaskingOptions):
    """Of a method that draws random masks, and so has a budget and error bars."""

    masks: Count = 2000

    def bytes_a_mask(self, case: Case) -> int:
        """What the limit on bytes counts for each mask: a byte for each of its cells or fragments."""
        raise NotImplementedError

    def working_bytes(self, case: Case) -> int:
        return super().working_bytes(case) + self.masks * (2 * self.bytes_a_mask(case) + 64 * len(case.targets))

    def check_limits(self, case: Case) -> None:
        case.limits.check("masks", self.masks, "masks")
        size = self.bytes_a_mask(case)
        case.limits.check("bytes", self.masks * size, f"masks ({self.masks:,} of {size:,} bytes each)")

    def most_masks(self, case: Case) -> int:
        return max(1, min(case.limits.masks, case.limits.bytes // self.bytes_a_mask(case)))


class BernoulliOptions(SamplingOptions):
    keep_probability: Annotated[float, Field(ge=0.001, le=0.999)] = 0.5

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


class AveragingOptions(BernoulliOptions):
    estimator: Estimator = "centred"

    def average(self, masks: SummableMasks, weights: Floats, unmasked: float) -> Estimate:
        return weighted_average(masks, weights, unmasked, self.keep_probability, centred=self.estimator == "centred")


@dataclass(frozen=True)
class Maps:
    maps: list[Estimate]  # one for each target, of the model's input size
    scores: Floats | None = None  # [masks, targets], which tell whether the model noticed the masks at all
    details: list[dict[str, Any]] = field(default_factory=list)
    log_odds: bool = False  # whether `scores` are those, or probabilities


@dataclass(frozen=True)
class Method:
    run: Callable[[Case, Any], Maps]
    options: type[Options]
    # White-box methods only: opens a model's graph, or says why the method can't apply to it.
    open_graph: Callable[[Classifier], object] | None = None
