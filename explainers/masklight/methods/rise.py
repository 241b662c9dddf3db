"""RISE (Petsiuk et al., 2018). Equation numbers are those of the C-RISE paper."""

from math import prod
from typing import Self

from masklight.case import Case
from masklight.masks.separable import CELLS_AT_ONCE, SeparableMasks, random_grids
from masklight.methods.base import AveragingOptions, Maps
from masklight.schema import Count


class RiseOptions(AveragingOptions):
    grid: Count = 8

    def resolved(self, case: Case) -> Self:
        return self.model_copy(update={"grid": min(self.grid, max(case.size))})

    def bytes_a_mask(self, case: Case) -> int:
        return self.grid**2

    def working_bytes(self, case: Case) -> int:
        stretched_cells = prod(side + self.grid for side in case.size)
        return super().working_bytes(case) + 24 * stretched_cells + 24 * min(CELLS_AT_ONCE, self.masks * self.grid**2)

    def draw_masks(self, case: Case) -> SeparableMasks:
        return random_grids(self.rng(), self.masks, case.size, self.grid, self.keep_probability)


def rise(case: Case, options: RiseOptions) -> Maps:
    masks = options.draw_masks(case)
    scores = case.sampled_scores(masks, case.fill_for_sampling(options.fill, options))
    averages = (options.average(masks, column, score) for column, score in zip(scores.T, case.scores, strict=True))
    return Maps([average * (1 / options.keep_probability) for average in averages], scores)  # eq. 12
