"""SLIC superpixels, with settings that suit the picture."""

import math
from dataclasses import dataclass

import numpy as np

from masklight.core.arrays import Floats, Integers, Size
from masklight.core.call import checkpoint, reserving

SMALLEST_FRAGMENT = 4  # pixels
FINE_SIDE, QUICK_SIDE = 256, 100  # a picture of twice this side or more is segmented at a smaller scale
LEAST_SPACING = 8  # of the fragments at that scale, in pixels
SLIC_BYTES = 80  # for each value that it segments
COLLAPSED = 8  # times the intended area


@dataclass(frozen=True)
class Superpixels:
    labels: Integers  # from 0, without gaps
    areas: Floats  # shares of the picture
    centres: Floats  # [fragments, 2], in pixels


def most_fragments(size: Size) -> int:
    return max(1, size[0] * size[1] // SMALLEST_FRAGMENT)


def usual_settings(picture: Floats) -> tuple[float, float]:
    """Compactness and sigma. Colour is segmented in Lab, whose distances are about a hundred times those of 0..1."""
    return (10, 1) if picture.shape[2:] == (3,) else (0.15, 1.25)


def superpixels(picture: Floats, fragments: int, compactness: float, sigma: float) -> Superpixels:
    return _slic(picture, fragments, compactness, sigma, FINE_SIDE, iterations=10, connected=True)


def quick_superpixels(picture: Floats, fragments: int) -> Superpixels:
    """In grey, a fragment may be in pieces, which lets it gather a vehicle's scatterers."""
    return _slic(picture, fragments, *usual_settings(picture), QUICK_SIDE, iterations=4, connected=picture.ndim == 3)


def _slic(
    picture: Floats, fragments: int, compactness: float, sigma: float, side: int, *, iterations: int, connected: bool
) -> Superpixels:
    height, width = picture.shape[:2]
    step = max(1, min(math.isqrt(height * width // max(side**2, fragments * LEAST_SPACING**2)), height, width))
    with reserving(2 * picture.nbytes + SLIC_BYTES * picture.size // step**2 + 16 * height * width):
        return _slic_at_scale(picture, step, fragments, compactness, sigma, iterations, connected)


def _slic_at_scale(
    picture: Floats, step: int, fragments: int, compactness: float, sigma: float, iterations: int, connected: bool
) -> Superpixels:
    from skimage.segmentation import slic  # slow to import, and some methods don't need it

    height, width = picture.shape[:2]
    small = _block_means(picture, step)
    # On noise, joining the pieces floods most of the picture with one fragment.
    for joined in (connected, False):
        checkpoint()
        labels = slic(
            small,
            fragments,
            compactness,
            iterations,
            sigma / step,
            enforce_connectivity=joined,
            start_label=0,
            channel_axis=-1 if picture.ndim == 3 else None,
        )
        sizes = np.bincount(labels.ravel())
        if not joined or sizes.max() <= COLLAPSED * labels.size / fragments:
            break
    labels, sizes = (np.cumsum(sizes > 0) - 1)[labels], sizes[sizes > 0]
    centres = [np.bincount(labels.ravel(), axis.ravel()) / sizes for axis in np.indices(labels.shape)]
    rows, columns = (np.minimum(np.arange(full) // step, full // step - 1) for full in (height, width))
    return Superpixels(labels.take(columns, axis=1)[rows], sizes / labels.size, step * np.transpose(centres))


def _block_means(picture: Floats, step: int) -> Floats:
    for _ in range(2):
        lines = len(picture) // step
        picture = picture[: lines * step].reshape(lines, step, *picture.shape[1:]).mean(axis=1).swapaxes(0, 1)
    return picture
