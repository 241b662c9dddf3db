"""Changes that any fielded sensor brings: another gain, and a detection that is off centre."""

import numpy as np

from masklight.auditing.trials.cutout import amplified
from masklight.core.arrays import Floats

GAIN_DECIBELS = 3
SHIFT = 0.05  # of each side


def with_other_gains(pixels: Floats) -> list[Floats]:
    return [amplified(pixels, 10 ** (sign * GAIN_DECIBELS / 20)) for sign in (-1, 1)]


def shifted(pixels: Floats, seed: int) -> list[Floats]:
    """Both ways along one diagonal, which the seed chooses. The edge is mirrored into the gap."""
    _, height, width = pixels.shape
    rows, columns = (max(1, round(SHIFT * side)) for side in (height, width))
    padded = np.pad(pixels, [(0, 0), (rows, rows), (columns, columns)], "symmetric")
    lefts = (0, 2 * columns) if seed % 2 else (2 * columns, 0)
    return [padded[:, top : top + height, left : left + width] for top, left in zip((0, 2 * rows), lefts, strict=True)]
