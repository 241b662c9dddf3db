"""A picture's level and spread, which a few bright things don't move."""

import numpy as np

from masklight.core.arrays import Floats

TO_STANDARD_DEVIATION = 1.4826  # from the median absolute deviation, for normal values


def median_and_spread(values: Floats) -> tuple[float, float]:
    level = median(values)
    return level, TO_STANDARD_DEVIATION * median(np.abs(values - level))


def median(values: Floats) -> float:
    """NumPy's own takes several times as long, as it selects both middle values and looks for NaN."""
    middle = values.size // 2
    parted = np.partition(values.ravel("K"), middle)
    return float(parted[middle] if values.size % 2 else (parted[middle] + parted[:middle].max()) / 2)
