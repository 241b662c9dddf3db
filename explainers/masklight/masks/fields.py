"""Masks cut from smooth random fields, which can lean towards some parts of the image."""

import functools

import numpy as np
from scipy.special import ndtr

from masklight.arrays import Floats, Size
from masklight.masks.separable import SeparableMasks, bilinear_basis

# A ramp, where a step would turn the last bit of a score into another mask in the next round.
STEEPNESS = 3
LEVELS = np.linspace(5, -5, 15)


@functools.cache
def smoothing(cells: int, sigma: float) -> Floats:
    """The [cells, cells] matrix that blurs white noise along one axis and keeps its variance at 1."""
    kernel = np.exp(-0.5 * ((np.arange(cells)[:, None] - np.arange(cells)) / sigma) ** 2)
    normalised: Floats = (kernel / np.linalg.norm(kernel, axis=1, keepdims=True)).astype(np.float32)
    return normalised


def field_masks(
    rng: np.random.Generator, count: int, size: Size, lean: Floats, sigmas: tuple[float, ...], kept: tuple[float, float]
) -> SeparableMasks:
    """Each keeps the cells where `lean` plus a field is highest, and so a random share of them in the range `kept`.

    The fields take turns at the smoothnesses `sigmas`, in cells.
    """
    field_rng, share_rng = rng.spawn(2)  # apart, so that a longer run begins with a shorter one's masks
    rows, columns = lean.shape
    cells = field_rng.standard_normal((count, rows, columns), np.float32)
    for turn, sigma in enumerate(sigmas):
        cells[turn :: len(sigmas)] = smoothing(rows, sigma) @ cells[turn :: len(sigmas)] @ smoothing(columns, sigma).T
    share_above = ndtr(lean.ravel() - LEVELS[:, None]).mean(axis=1)
    cells += lean.astype(np.float32)
    cells -= np.interp(share_rng.uniform(*kept, count), share_above, LEVELS).astype(np.float32)[:, None, None]
    cells *= STEEPNESS
    cells += 0.5
    bases = bilinear_basis(rows, size[0]), bilinear_basis(columns, size[1])
    return SeparableMasks(cells.clip(0, 1, out=cells), np.zeros((count, 2), np.int64), *bases, size)
