"""RISE (Petsiuk et al., 2018). Equation numbers are those of the C-RISE paper."""

from math import prod
from typing import Self

from masklight.core.schema import Count
from masklight.methods.base import AveragingOptions, Maps, Refinement
from masklight.perturbations.separable import CELLS_AT_ONCE, SeparableMasks, random_grids
from masklight.running.inputs import Inputs
from masklight.running.runner import Reader, Runner, ScoreLog
from masklight.running.subject import Subject


class RiseOptions(AveragingOptions):
    grid: Count = 8

    def resolved(self, inputs: Inputs) -> Self:
        return self.model_copy(update={"grid": min(self.grid, max(inputs.size))})

    def bytes_a_mask(self, inputs: Inputs) -> int:
        return self.grid**2

    def working_bytes(self, inputs: Inputs) -> int:
        stretched_cells = prod(side + self.grid for side in inputs.size)
        return super().working_bytes(inputs) + 24 * stretched_cells + 24 * min(CELLS_AT_ONCE, self.masks * self.grid**2)

    def draw_masks(self, inputs: Inputs) -> SeparableMasks:
        return random_grids(self.rng(), self.masks, inputs.size, self.grid, self.keep_probability)


def rise(subject: Subject, options: RiseOptions, runner: Runner, read: Reader | None = None) -> Refinement[RiseOptions]:
    read = read or subject.read_scores
    log, fill = ScoreLog(runner, read), subject.fills.for_sampling(options.fill, options)
    while True:
        masks = options.draw_masks(subject)
        (scores,) = log.extend_to((masks, fill))
        averages = (
            options.average(masks, *target) for target in zip(scores.T, read(subject.outputs[None])[0], strict=True)
        )
        options = yield Maps([average * (1 / options.keep_probability) for average in averages], scores)  # eq. 12
