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
    hidden = weights == 0
    return _swept(np.where(hidden, values, known), hidden, known)


def _halved(planes: Floats) -> Floats:
    """The sums of 2×2 blocks."""
    for _ in range(2):
        even, odd = planes[..., ::2, :].copy(), planes[..., 1::2, :]
        even[..., : odd.shape[-2], :] += odd
        planes = even.swapaxes(-1, -2)
    return planes


def _swept(start: Floats, hidden: Booleans, known: Floats) -> Floats:
    """Weights of 1, 2, 1 along each axis, so a diagonal neighbour counts half as much as a direct one.

    The planes lie framed in one long line, where each sum is a single pass over contiguous memory.
    """
    row = start.shape[-1] + 2
    values, shares, fixed = framed = np.zeros((3, *start.shape[:2], start.shape[2] + 2, row), np.float32)
    for plane, inside in zip(framed, (start, hidden / np.float32(16), known), strict=True):
        plane[..., 1:-1, 1:-1] = inside
    line, centres = values.reshape(-1), slice(row + 1, -row - 1)
    spare = np.empty((2, len(line)), np.float32)
    for _ in range(SWEEPS):
        checkpoint()
        values[..., 0], values[..., -1] = values[..., 1], values[..., -2]
        values[..., 0, :], values[..., -1, :] = values[..., 1, :], values[..., -2, :]
        sums = line
        for turn, step in enumerate((1, 1, row, row)):
            sums = np.add(sums[step:], sums[:-step], out=spare[turn % 2, : len(sums) - step])
        sums *= shares.reshape(-1)[centres]
        np.add(sums, fixed.reshape(-1)[centres], out=line[centres])
    swept: Floats = values[..., 1:-1, 1:-1]
    return swept
