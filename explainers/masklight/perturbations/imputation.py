"""Fills hidden pixels in from their neighbours, as ROAD does (Rong et al., 2022)."""

import numpy as np

from masklight.core.arrays import Booleans, Floats
from masklight.core.call import checkpoint

SWEEPS = 8  # at each scale
CACHED_VALUES = 2**15  # so many are swept at a time, to stay in the processor's cache through all their sweeps


def imputed(image: Floats, kept: Booleans) -> Floats:
    """[masks, channels, height, width], where each hidden pixel is near the weighted mean of its eight neighbours.

    ROAD solves those equations exactly. This relaxes them from coarse scales to fine, which is many times faster.
    """
    weights = kept[:, None].astype(np.float32)
    return _relaxed(weights * image, weights)


def _relaxed(sums: Floats, weights: Floats) -> Floats:
    """Overwrites `sums`."""
    if sums.shape[-2:] == (1, 1):
        return sums / np.maximum(weights, 1e-9)
    coarse = _relaxed(_halved(sums), _halved(weights))
    step = max(1, CACHED_VALUES // sums[0].size)
    for start in range(0, len(sums), step):
        masks = slice(start, start + step)
        sums[masks] = _swept(coarse[masks], sums[masks], weights[masks])
    return sums


def _halved(planes: Floats) -> Floats:
    """The sums of 2×2 blocks."""
    height, width = planes.shape[-2:]
    rows = planes[..., ::2, :].copy()
    rows[..., : height // 2, :] += planes[..., 1::2, :]
    blocks = rows[..., ::2].copy()
    blocks[..., : width // 2] += rows[..., 1::2]
    return blocks


def _swept(coarse: Floats, sums: Floats, weights: Floats) -> Floats:
    """Weights of 1, 2, 1 along each axis, so a diagonal neighbour counts half as much as a direct one.

    The planes lie framed in one long line, where each sum is a single pass over contiguous memory.
    """
    height, width = sums.shape[-2:]
    row, hidden, known = width + 2, (weights == 0).astype(np.float32), sums / np.maximum(weights, 1e-9)
    guess = coarse.repeat(2, axis=-1).repeat(2, axis=-2)[..., :height, :width]
    values, shares, fixed = framed = np.zeros((3, *sums.shape[:2], height + 2, row), np.float32)
    for plane, inside in zip(framed, (hidden * guess + known, hidden / 16, known), strict=True):
        plane[..., 1:-1, 1:-1] = inside
    line = values.reshape(-1)
    centres, shares, fixed = framed.reshape(3, -1)[:, row + 1 : -row - 1]
    edges = [(values[..., 0], values[..., 1]), (values[..., -1], values[..., -2])]
    edges += [(values[..., 0, :], values[..., 1, :]), (values[..., -1, :], values[..., -2, :])]
    for _ in range(SWEEPS):
        checkpoint()
        for frame, edge in edges:
            frame[:] = edge
        around = line
        for step in (1, 1, row, row):
            around = around[step:] + around[:-step]
        around *= shares
        np.add(around, fixed, out=centres)
    swept: Floats = values[..., 1:-1, 1:-1]
    return swept
