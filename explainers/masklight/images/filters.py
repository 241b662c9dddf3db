"""Linear filters of a plane. On a chip, a product with the filter's matrix is several times as fast as SciPy's loop."""

import functools
from typing import Literal

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from masklight.core.arrays import Floats

LONGEST_MATRIX = 256  # pixels; a matrix's cost grows with the square of the side
UNFILTERED = (1.0,)
Mode = Literal["reflect", "constant"]


def smoothed(plane: Floats, sigma: float, mode: Mode = "reflect") -> Floats:
    return filtered(plane, _gaussian(sigma), _gaussian(sigma), mode)


def filtered(plane: Floats, down: tuple[float, ...], across: tuple[float, ...], mode: Mode = "reflect") -> Floats:
    """Correlated with one row of weights along each axis. Sums are rounded, so only a level of zero stays exact."""
    return _down_columns(_down_columns(plane.T, across, mode).T, down, mode)


def smoothed_round_the_edges(plane: Floats, sigmas: Floats) -> Floats:
    """As if opposite edges met. The sigmas differ from call to call, so a matrix wouldn't pay."""
    for sigma in sigmas.tolist():
        weights = _gaussian(sigma)
        padded = plane.take(np.arange(-(reach := len(weights) // 2), len(plane) + reach), axis=0, mode="wrap")
        plane = functools.reduce(
            np.add, (weight * padded[step : step + len(plane)] for step, weight in enumerate(weights))
        ).T
    return plane


def _down_columns(plane: Floats, weights: tuple[float, ...], mode: Mode) -> Floats:
    result: Floats
    if weights == UNFILTERED:
        result = plane
    elif len(plane) > LONGEST_MATRIX:
        result = scipy.ndimage.correlate1d(plane, weights, axis=0, mode=mode)
    else:
        result = _matrix(weights, len(plane), mode) @ plane
    return result


@functools.lru_cache(64)
def _matrix(weights: tuple[float, ...], side: int, mode: Mode) -> Floats:
    margins = ((len(weights) // 2, (len(weights) - 1) // 2), (0, 0))
    padded = np.pad(np.eye(side), margins, "symmetric" if mode == "reflect" else "constant")
    matrix: Floats = (sliding_window_view(padded, len(weights), axis=0) @ weights).astype(np.float32)
    return matrix


@functools.lru_cache(16)
def _gaussian(sigma: float) -> tuple[float, ...]:
    radius = int(4 * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return tuple((weights / weights.sum()).tolist())
