"""Binary morphology by shifting, which on chips is several times as fast as SciPy's, and spares its import."""

import numpy as np

from masklight.core.arrays import Booleans, Integers


def blobs_of(mask: Booleans) -> Integers:
    """A number from 1 for each connected part, and 0 elsewhere. Runs along the rows are joined where they touch."""
    starts = mask.copy()
    starts[:, 1:] &= ~mask[:, :-1]
    firsts = np.flatnonzero(starts)
    touching = np.flatnonzero((starts[:-1] | starts[1:]) & mask[:-1] & mask[1:])
    above, below = (np.searchsorted(firsts, each, "right") - 1 for each in (touching, touching + mask.shape[1]))
    roots = np.arange(len(firsts))
    while (roots[above] != roots[below]).any():
        np.minimum.at(roots, np.maximum(roots[above], roots[below]), np.minimum(roots[above], roots[below]))
        while ((higher := roots[roots]) != roots).any():
            roots = higher
    numbers, blobs = np.cumsum(roots == np.arange(len(roots)))[roots], np.zeros(mask.shape, np.int32)
    blobs[mask] = numbers[np.cumsum(starts[mask]) - 1]
    return blobs


def grown(mask: Booleans, pixels: int) -> Booleans:
    """Dilated by a square, so many pixels each way."""
    height, width = mask.shape
    wider = np.zeros((height, width + pixels), bool)  # the spare columns keep one row from growing into the next
    wider[:, :width] = mask
    line = wider.ravel()
    for stride in (1, width + pixels):
        before = line.copy()
        for step in range(stride, (pixels + 1) * stride, stride):
            line[step:] |= before[:-step]
            line[:-step] |= before[step:]
    return wider[:, :width]


def closed(mask: Booleans) -> Booleans:
    """With gaps of up to four pixels bridged."""
    return mask | ~by_a_diamond(~_framed(by_a_diamond(mask, 2)), 2)[1:-1, 1:-1]


def filled(mask: Booleans) -> Booleans:
    """Without holes."""
    inside: Booleans = blobs_of(~_framed(mask))[1:-1, 1:-1] != 1
    return inside


def by_a_diamond(mask: Booleans, steps: int) -> Booleans:
    """Dilated by so many steps up, down, left or right."""
    wider = mask.copy()
    for _ in range(steps):
        before = wider.copy()
        for plane, old in ((wider, before), (wider.T, before.T)):
            plane[1:] |= old[:-1]
            plane[:-1] |= old[1:]
    return wider


def _framed(mask: Booleans) -> Booleans:
    """With an empty pixel all round."""
    framed = np.zeros((mask.shape[0] + 2, mask.shape[1] + 2), bool)
    framed[1:-1, 1:-1] = mask
    return framed
