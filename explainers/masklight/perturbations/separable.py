"""Masks that are a small matrix stretched along each axis: RISE's grids, feature maps and sliding windows."""

import functools
from dataclasses import dataclass

import numpy as np
import scipy

from masklight.core.arrays import Array, Floats, Integers, Size
from masklight.core.call import checkpoint, reserving
from masklight.perturbations.masks import ALL, SummableMasks

CELLS_AT_ONCE = 2**20
SPARSE_CELLS = 40  # a pixel draws on two cells, so from about here on a sparse product is quicker


@dataclass(frozen=True)
class SeparableMasks(SummableMasks):
    """Mask n is `row_basis @ cells[n] @ column_basis.T`, cropped to `size` at `offsets[n]`."""

    cells: Array
    offsets: Integers
    row_basis: Floats
    column_basis: Floats
    size: Size

    inputs = """float[HB,S] row_basis, float[WB,T] column_basis,
                int64[N,H] rows, int64[N,W] columns, float[N,S,T] cells"""
    graph = """left = Gather(row_basis, rows)
               cropped = Gather(column_basis, columns)
               right = Transpose<perm = [0, 2, 1]>(cropped)
               wide = MatMul(cells, right)
               mask = MatMul(left, wide)"""

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def extra_bytes(self) -> int:
        return 4 * int(self.row_basis.nbytes + self.column_basis.nbytes + 2 * self.cells[0].size)

    def constants(self) -> dict[str, Array]:
        return {"row_basis": self.row_basis, "column_basis": self.column_basis}

    def codes(self, rows: Integers) -> dict[str, Array]:
        offsets = self.offsets[rows]
        return {
            "rows": offsets[:, :1] + np.arange(self.size[0]),
            "columns": offsets[:, 1:] + np.arange(self.size[1]),
            "cells": self.cells[rows].astype(np.float32),
        }

    def weighted_sum(self, weights: Floats, rows: slice = ALL) -> Floats:
        """Masks with the same offsets are added as cells and stretched once."""
        weights, cells, offsets = weights[rows], self.cells[rows], self.offsets[rows]
        _, grid_rows, grid_columns = cells.shape
        tops, top_of = np.unique(offsets[:, 0], return_inverse=True)
        lefts, left_of = np.unique(offsets[:, 1], return_inverse=True)
        width = len(lefts) * grid_columns
        corners = top_of * grid_rows * width + left_of * grid_columns
        within = np.arange(grid_rows)[:, None] * width + np.arange(grid_columns)

        sums = np.zeros(len(tops) * grid_rows * width)
        step = max(1, CELLS_AT_ONCE // within.size)
        for start in range(0, len(cells), step):
            checkpoint()
            part = slice(start, start + step)
            places = corners[part, None, None] + within
            sums += np.bincount(places.ravel(), (weights[part, None, None] * cells[part]).ravel(), len(sums))

        wide = _stretched(self.column_basis, lefts, self.size[1], sums.reshape(-1, width).T)
        return _stretched(self.row_basis, tops, self.size[0], wide.T)


def _stretched(basis: Floats, offsets: Integers, side: int, blocks: Floats) -> Floats:
    """The sum of the blocks of rows, each stretched and then cropped at its offset."""
    with reserving(12 * side * len(blocks)):
        crops = np.hstack([basis[offset : offset + side] for offset in offsets])
        total: Floats = (scipy.sparse.csr_array(crops) if basis.shape[1] >= SPARSE_CELLS else crops) @ blocks
    return total


def bilinear_basis(cells: int, pixels: int, *, align_corners: bool = False) -> Floats:
    """The [pixels, cells] matrix that upsamples one axis."""
    with reserving(32 * cells * pixels):
        return (_basis if cells * pixels <= CELLS_AT_ONCE // 8 else _basis.__wrapped__)(cells, pixels, align_corners)


@functools.lru_cache(32)
def _basis(cells: int, pixels: int, align_corners: bool) -> Floats:
    centres = np.linspace(0, cells - 1, pixels) if align_corners else (np.arange(pixels) + 0.5) * cells / pixels - 0.5
    distances = np.abs(centres.clip(0, cells - 1)[:, None] - np.arange(cells))
    basis: Floats = np.maximum(0, 1 - distances).astype(np.float32)
    return basis


def random_bits(rng: np.random.Generator, count: int, cells: int, keep_probability: float) -> Array:
    """[count, cells] Bernoulli draws, made in pieces so that they never exist as floats all at once."""
    bits = np.empty((count, cells), bool)
    for piece in np.array_split(bits, -(-bits.size // CELLS_AT_ONCE)):
        checkpoint()
        np.less(rng.random(piece.shape, np.float32), keep_probability, out=piece)
    return bits


def random_grids(
    rng: np.random.Generator, count: int, size: Size, grid: int, keep_probability: float
) -> SeparableMasks:
    """RISE's masks: Bernoulli cells, upsampled to one cell more than the image and cropped at random."""
    cell = [-(-side // grid) for side in size]
    cell_rng, offset_rng = rng.spawn(2)  # apart, so that a longer run begins with a shorter one's masks
    return SeparableMasks(
        cells=random_bits(cell_rng, count, grid * grid, keep_probability).reshape(count, grid, grid),
        offsets=offset_rng.integers(0, cell, (count, 2)),
        row_basis=bilinear_basis(grid, (grid + 1) * cell[0]),
        column_basis=bilinear_basis(grid, (grid + 1) * cell[1]),
        size=size,
    )


def sliding_windows(size: Size, window: int, stride: int) -> SeparableMasks:
    """Masks that each hide one square. The last of a row or column may hang over the edge."""
    starts = [np.arange(0, max(side - window, 0) + stride, stride) for side in size]

    def basis(side: int, last_start: int) -> Floats:
        position = np.arange(side + last_start) - last_start
        return np.stack([np.ones(len(position)), (position >= 0) & (position < window)], axis=1).astype(np.float32)

    offsets = np.stack(np.meshgrid(*(axis[-1] - axis for axis in starts), indexing="ij"), axis=-1).reshape(-1, 2)
    ones_less_window = np.broadcast_to(np.array([[1, 0], [0, -1]], np.int8), (len(offsets), 2, 2))
    return SeparableMasks(
        ones_less_window, offsets, basis(size[0], int(starts[0][-1])), basis(size[1], int(starts[1][-1])), size
    )
