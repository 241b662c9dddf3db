"""A large picture is cut up at a smaller scale, in blocks of `step` pixels a side."""

import numpy as np

from masklight.core.arrays import Array, Floats, Size


def block_means(picture: Floats, step: int) -> Floats:
    if step == 1:
        return picture
    for _ in range(2):
        lines = len(picture) // step
        picture = picture[: lines * step].reshape(lines, step, *picture.shape[1:]).mean(axis=1).swapaxes(0, 1)
    return picture


def full_size(blocks: Array, step: int, size: Size) -> Array:
    """The pixels beyond the last whole block take its value."""
    if step == 1:
        return blocks
    rows, columns = (np.minimum(np.arange(full) // step, full // step - 1) for full in size)
    enlarged: Array = blocks.take(columns, axis=1)[rows]
    return enlarged


def nearest(labels: Array, size: Size) -> Array:
    """Resized: each pixel takes the label under its centre."""
    rows, columns = ((2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(labels.shape, size, strict=True))
    resized: Array = labels[np.ix_(rows, columns)]
    return resized
