"""Why this class rather than that one: the logarithm of the ratio of their probabilities."""

from dataclasses import dataclass

import numpy as np

from masklight.core.arrays import Floats
from masklight.core.errors import InvalidInput
from masklight.objectives.base import Objective


@dataclass(frozen=True)
class Contrast(Objective):
    target: Objective
    rival: Objective

    def probability(self, outputs: Floats) -> Floats:
        """Of the target, if it must be one of the two."""
        own, other = (each.probability(outputs) + np.finfo(float).tiny for each in (self.target, self.rival))
        share: Floats = own / (own + other)
        return share

    def log_odds(self, outputs: Floats) -> Floats:
        own, other = (-np.logaddexp(0, -each.log_odds(outputs)) for each in (self.target, self.rival))
        log_ratio: Floats = own - other
        return log_ratio


def contrast(target: Objective, rival: Objective) -> Contrast:
    if set(target.classes) & set(rival.classes):
        raise InvalidInput(
            f"versus: {rival.label} is, or overlaps, the class to explain, {target.label}; "
            "name two different classes as target and versus"
        )
    return Contrast(target.output, target.classes, target.label, target, rival)
