"""Linear filters of a plane. On a chip, a product with the filter's matrix is several times as fast as SciPy's loop."""

import functools
from typing import Literal

import numpy as np
from scipy import ndimage

from masklight.core.arrays import Floats

LONGEST_MATRIX = 256  # pixels; a matrix's cost grows with the square of the side
Mode = Literal["reflect", "constant"]


def smoothed(plane: Floats, sigma: float, mode: Mode = "reflect") -> Floats:
    return filtered(plane, _gaussian(sigma), _gaussian(sigma), mode)


def filtered(plane: Floats, down: tuple[float, ...], across: tuple[float, ...], mode: Mode = "reflect") -> Floats:
    """Correlated with one row of weights along each axis. Sums are rounded, so only a level of zero stays exact."""
    return _down_columns(_down_columns(plane.T, across, mode).T, down, mode)


def _down_columns(plane: Floats, weights: tuple[float, ...], mode: Mode) -> Floats:
    if len(plane) > LONGEST_MATRIX:
        return _correlated(plane, weights, mode)
    return _matrix(weights, len(plane), mode) @ plane


def _correlated(plane: Floats, weights: tuple[float, ...], mode: Mode) -> Floats:
    result: Floats = ndimage.correlate1d(plane, weights, axis=0, mode=mode)
    return result


@functools.lru_cache(64)
def _matrix(weights: tuple[float, ...], side: int, mode: Mode) -> Floats:
    return _correlated(np.eye(side, dtype=np.float32), weights, mode)


@functools.cache
def _gaussian(sigma: float) -> tuple[float, ...]:
    radius = int(4 * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return tuple(weights / weights.sum())
