"""SLIC superpixels, with settings that suit the picture."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from masklight.core.arrays import Floats, Integers, Size
from masklight.core.call import checkpoint, reserving
from masklight.images.scale import block_means, full_size

SMALLEST_FRAGMENT = 4  # pixels
FINE_SIDE, QUICK_SIDE = 256, 100  # a picture of twice this side or more is segmented at a smaller scale
QUICK_COMPACTNESS = 3  # times the usual
LEAST_SPACING = 8  # of the fragments at that scale, in pixels
SLIC_BYTES = 80  # for each value that it segments
COLLAPSED = 8  # times the intended area


@dataclass(frozen=True)
class Superpixels:
    coarse: Integers  # labels from 0, without gaps, at the scale at which the picture was cut up
    sizes: Integers  # in the blocks of that scale
    step: int  # pixels of a block's side
    size: Size  # of the picture

    @classmethod
    def of(cls, labels: Integers, step: int, size: Size) -> Self:
        """From labels that may have gaps, one for each block."""
        sizes = np.bincount(labels.ravel())
        return cls((np.cumsum(sizes > 0) - 1).take(labels), sizes[sizes > 0], step, size)

    @cached_property
    def labels(self) -> Integers:
        return full_size(self.coarse, self.step, self.size)

    @cached_property
    def areas(self) -> Floats:
        """Shares of the picture."""
        return self.sizes / self.coarse.size

    @cached_property
    def centres(self) -> Floats:
        """[fragments, 2], in pixels."""
        return self.step * np.transpose([self._means(axis) for axis in self._places])

    @cached_property
    def spreads(self) -> Floats:
        """The mean squared distance from the centre, in blocks."""
        spreads: Floats = self._means(np.square(self._places).sum(axis=0)) - np.square(self.centres / self.step).sum(
            axis=1
        )
        return spreads

    @cached_property
    def _places(self) -> Floats:
        return np.indices(self.coarse.shape, float)

    def _means(self, plane: Floats) -> Floats:
        return np.bincount(self.coarse.ravel(), plane.ravel()) / self.sizes


def most_fragments(size: Size) -> int:
    return max(1, size[0] * size[1] // SMALLEST_FRAGMENT)


def usual_settings(picture: Floats) -> tuple[float, float]:
    """Compactness and sigma. Colour is segmented in Lab, whose distances are about a hundred times those of 0..1."""
    return (10, 1) if picture.shape[2:] == (3,) else (0.15, 1.25)


def superpixels(picture: Floats, fragments: int, compactness: float, sigma: float) -> Superpixels:
    return _slic(picture, fragments, compactness, sigma, FINE_SIDE, iterations=10)


def quick_superpixels(picture: Floats, fragments: int) -> Superpixels:
    compactness, sigma = usual_settings(picture)
    return _slic(picture, fragments, QUICK_COMPACTNESS * compactness, sigma, QUICK_SIDE, iterations=4)


def _slic(
    picture: Floats, fragments: int, compactness: float, sigma: float, side: int, *, iterations: int
) -> Superpixels:
    height, width = picture.shape[:2]
    step = max(1, min(math.isqrt(height * width // max(side**2, fragments * LEAST_SPACING**2)), height, width))
    with reserving(2 * picture.nbytes + SLIC_BYTES * picture.size // step**2 + 16 * height * width):
        return _slic_at_scale(picture, step, fragments, compactness, sigma, iterations)


def _slic_at_scale(
    picture: Floats, step: int, fragments: int, compactness: float, sigma: float, iterations: int
) -> Superpixels:
    from skimage.segmentation import slic  # slow to import, and some methods don't need it

    height, width = picture.shape[:2]
    small = block_means(picture, step)
    # On noise, joining the pieces floods most of the picture with one fragment.
    for joined in (True, False):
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
    return Superpixels.of(labels, step, (height, width))
