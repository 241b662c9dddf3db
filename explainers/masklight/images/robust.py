"""A picture's level and spread, which a few bright things don't move."""

import numpy as np

from masklight.core.arrays import Floats

TO_STANDARD_DEVIATION = 1.4826  # from the median absolute deviation, for normal values


def median_and_spread(values: Floats) -> tuple[float, float]:
    median = _median(values)
    return float(median), float(TO_STANDARD_DEVIATION * _median(np.abs(values - median)))


def _median(values: Floats) -> np.floating:
    """NumPy's vectorised sort is several times as fast as its own median."""
    ordered = np.sort(values, axis=None)
    middle: np.floating = (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
    return middle
