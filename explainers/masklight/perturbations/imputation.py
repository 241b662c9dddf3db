"""Fills hidden pixels in from their neighbours, as ROAD does (Rong et al., 2022)."""

import numpy as np

from masklight.core.arrays import Booleans, Floats
from masklight.core.call import checkpoint

SWEEPS = 8  # at each scale


def imputed(image: Floats, kept: Booleans) -> Floats:
    """[masks, channels, height, width], where each hidden pixel is near the weighted mean of its eight neighbours.

    ROAD solves those equations exactly. This relaxes them from coarse scales to fine, which is many times faster.
    """
    weights = kept[:, None].astype(np.float32)
    return _relaxed(weights * image, weights)


def _relaxed(sums: Floats, weights: Floats) -> Floats:
    height, width = sums.shape[-2:]
    known = sums / np.maximum(weights, 1e-9)
    if height == width == 1:
        return known
    values = _relaxed(_halved(sums), _halved(weights)).repeat(2, axis=-2).repeat(2, axis=-1)[..., :height, :width]
    hidden = (weights == 0).astype(np.float32)
    values = hidden * values + known
    for _ in range(SWEEPS):
        checkpoint()
        values = _neighbourhood_means(values)
        values *= hidden
        values += known
    return values


def _halved(planes: Floats) -> Floats:
    """The sums of 2×2 blocks."""
    for _ in range(2):
        even, odd = planes[..., ::2, :].copy(), planes[..., 1::2, :]
        even[..., : odd.shape[-2], :] += odd
        planes = even.swapaxes(-1, -2)
    return planes


def _neighbourhood_means(planes: Floats) -> Floats:
    """Weights of 1, 2, 1 along each axis, so a diagonal neighbour counts half as much as a direct one."""
    padded = np.pad(planes, ((0, 0), (0, 0), (1, 1), (1, 1)), "edge")
    pairs = padded[..., 1:, :] + padded[..., :-1, :]
    rows = pairs[..., 1:, :] + pairs[..., :-1, :]
    pairs = rows[..., 1:] + rows[..., :-1]
    means: Floats = pairs[..., 1:] + pairs[..., :-1]
    means /= 16
    return means
