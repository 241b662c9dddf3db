"""What all methods share: their options, and the form of their answer."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from math import prod
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from masklight.backends.black_box import BlackBox
from masklight.core.arrays import Floats
from masklight.core.errors import InvalidInput
from masklight.core.schema import AnyCase, Count, Schema
from masklight.estimators.average import weighted_average
from masklight.estimators.estimate import Estimate
from masklight.perturbations.fills import RANDOM_FILLS, Fill, FillSettings
from masklight.perturbations.masks import SummableMasks
from masklight.running.inputs import Inputs
from masklight.running.runner import Runner
from masklight.running.subject import Subject

USUAL_FORWARDS = 500  # what occlusion and Score-CAM take, roughly
FEWEST_FOR_ERRORS = 16  # masks; fewer say too little about their own noise

Estimator = Annotated[Literal["centred", "paper"], AnyCase]


class Options(Schema):
    def resolved(self, inputs: Inputs) -> Self:
        """With the defaults that depend on the image filled in."""
        return self

    def working_bytes(self, inputs: Inputs) -> int:
        """An upper estimate of what the method allocates on the host, beside its fills and its batches."""
        return prod(inputs.size) * (64 + 32 * inputs.target_count) + 4 * inputs.chip.tensor.nbytes

    def expected_forwards(self) -> int:
        """Roughly, before any has run."""
        return USUAL_FORWARDS

    def why_errors_are_unknown(self) -> str | None:
        """None if the method draws nothing, or measures what its draws do."""
        return None


class MaskingOptions(Options, FillSettings):
    fill: Fill = "zero"

    def why_errors_are_unknown(self) -> str | None:
        is_random = self.fill in RANDOM_FILLS
        return f"it sees only one draw of the random fill {self.fill}; compare several seeds" if is_random else None


class SamplingOptions(MaskingOptions):
    """Of a method that draws random masks, and so has a budget and error bars."""

    masks: Count = 2000

    def why_errors_are_unknown(self) -> str | None:
        return f"they take {FEWEST_FOR_ERRORS} masks or more" if self.masks < FEWEST_FOR_ERRORS else None

    def bytes_a_mask(self, inputs: Inputs) -> int:
        """What the limit on bytes counts for each mask: a byte for each of its cells or fragments."""
        raise NotImplementedError

    def working_bytes(self, inputs: Inputs) -> int:
        return super().working_bytes(inputs) + self.masks * (2 * self.bytes_a_mask(inputs) + 64 * inputs.target_count)

    def check_limits(self, inputs: Inputs) -> None:
        inputs.limits.check("masks", self.masks, "masks")
        size = self.bytes_a_mask(inputs)
        inputs.limits.check("bytes", self.masks * size, f"masks ({self.masks:,} of {size:,} bytes each)")

    def most_masks(self, inputs: Inputs) -> int:
        return max(1, min(inputs.limits.masks, inputs.limits.bytes // self.bytes_a_mask(inputs)))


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
    log_odds: bool | None = None  # whether `scores` are those, or probabilities; by default as `read_scores` gives them
    effects: list[Estimate] = field(default_factory=list)  # of each of the caller's segments, for each target


# A method that samples yields its maps, and is then sent the same options with more masks, until the budget is spent.
type Refinement[Sampling: SamplingOptions] = Generator[Maps, Sampling]


@dataclass(frozen=True)
class Method:
    run: Callable[[Subject, Any, Runner], Maps | Refinement[Any]]
    options: type[Options]
    # White-box methods only: opens a model's graph, or says why the method can't apply to it.
    open_graph: Callable[[BlackBox], object] | None = None
    ranks_segments: bool = False
    only_for: Literal["classifiers", "detectors"] | None = None

    def check_applies(self, black_box: BlackBox) -> None:
        if self.only_for == ("classifiers" if black_box.detects else "detectors"):
            others = "auto, d-rise or d-mfpp" if black_box.detects else "auto, rise or mfpp"
            raise InvalidInput(
                f"method: this model isn't one of the {self.only_for} that the method is for; use {others}"
            )
