"""The white-box methods that optimise a mask, with one forward and one backward pass for each step."""

from typing import Annotated, Self

from pydantic import Field

from masklight.core.arrays import Size
from masklight.core.schema import Count
from masklight.estimators.estimate import Estimate
from masklight.methods.backprop import passes_of
from masklight.methods.base import Maps, MaskingOptions
from masklight.perturbations.fills import Fill, Sigma
from masklight.running.inputs import Inputs
from masklight.running.runner import Runner
from masklight.running.subject import Subject

Grid = Annotated[int, Field(ge=2, le=128)]


class DescentOptions(MaskingOptions):
    fill: Fill = "blur"
    iterations: Count
    grid: Grid

    def resolved(self, inputs: Inputs) -> Self:
        inputs.limits.check("masks", self.iterations * inputs.target_count, "iterations × targets")
        return self

    def expected_forwards(self) -> int:
        return 3 * self.iterations  # a backward pass costs about two

    def cells(self, size: Size) -> Size:
        """`grid` along the longer side, but no more than there are pixels."""
        height, width = (max(1, round(side * min(1, self.grid / max(size)))) for side in size)
        return height, width


class MeaningfulOptions(DescentOptions):
    iterations: Count = 300
    grid: Grid = 28
    blur_sigma: Sigma = 10

    def why_errors_are_unknown(self) -> str | None:
        return "its steps shift the image at random; compare several seeds"


class ExtremalOptions(DescentOptions):
    iterations: Count = 800
    grid: Grid = 32
    blur_sigma: Sigma = 20
    area: Annotated[float, Field(gt=0, lt=1)] = 0.1


def meaningful_perturbation(subject: Subject, options: MeaningfulOptions, runner: Runner) -> Maps:
    passes, exclusive = passes_of(subject, runner), subject.black_box.output.exclusive
    from masklight.methods.autograd.optimising import meaningful

    runner.plan(options.iterations * subject.target_count)
    settings = (subject.fills.one(options.fill, options), options.cells(subject.size), options.iterations, options.seed)
    return Maps([Estimate(meaningful(passes, each, *settings, exclusive=exclusive)) for each in subject.targets])


def extremal_perturbation(subject: Subject, options: ExtremalOptions, runner: Runner) -> Maps:
    passes = passes_of(subject, runner)
    from masklight.methods.autograd.optimising import extremal

    runner.plan(options.iterations * subject.target_count)
    settings = (subject.fills.one(options.fill, options), options.cells(subject.size), options.iterations, options.area)
    return Maps([Estimate(extremal(passes, each, *settings)) for each in subject.targets])
