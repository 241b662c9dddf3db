"""RISE (Petsiuk et al., 2018). Equation numbers are those of the C-RISE paper."""

from typing import Self

from masklight.case import Case
from masklight.masks.separable import SeparableMasks, random_grids
from masklight.methods.base import Estimator, Maps, SamplingOptions
from masklight.schema import Count


class RiseOptions(SamplingOptions):
    estimator: Estimator = "centred"
    grid: Count = 8

    def resolved(self, case: Case) -> Self:
        grid = min(self.grid, max(case.size))
        case.limits.check_codes(self.masks, grid * grid, "grid")
        return self.model_copy(update={"grid": grid})

    def draw_masks(self, case: Case) -> SeparableMasks:
        return random_grids(self.rng(), self.masks, case.size, self.grid, self.keep_probability)


def rise(case: Case, options: RiseOptions) -> Maps:
    masks = options.draw_masks(case)
    scores = case.masked_scores((masks, case.fill(options.fill, options)))
    # Centring moves the expected map by a constant only, and removes the noise of uneven coverage.
    weights = scores if options.estimator == "paper" else scores - scores.mean(axis=0)
    expected_coverage = len(masks) * options.keep_probability
    return Maps([masks.weighted_sum(column) / expected_coverage for column in weights.T], scores)  # eq. 12
