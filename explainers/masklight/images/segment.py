"""Finds a chip's vehicle and shadow from its brightness alone."""

import numpy as np
from scipy import ndimage

from masklight.core.arrays import Booleans, Floats

SMOOTHING = 2.0  # pixels: enough to average speckle out
BRIGHT, DARK = 3.0, -1.5  # robust standard deviations from the clutter's level


def target_and_shadow(brightness: Floats) -> tuple[Booleans, Booleans]:
    """The strongest bright blob and the strongest dark one."""
    smooth = ndimage.gaussian_filter(brightness, SMOOTHING)
    deviation = smooth - np.median(smooth)
    spread = 1.4826 * np.median(np.abs(deviation))
    return _heaviest(deviation > BRIGHT * spread, deviation), _heaviest(deviation < DARK * spread, -deviation)


def _heaviest(candidates: Booleans, weight: Floats) -> Booleans:
    blobs, count = ndimage.label(ndimage.binary_closing(candidates, iterations=2) | candidates)
    if not count:
        return candidates
    heaviest = 1 + np.argmax(np.bincount(blobs.ravel(), weight.ravel())[1:])
    blob: Booleans = blobs == heaviest
    box = ndimage.find_objects(blobs, heaviest)[-1]
    blob[box] = ndimage.binary_fill_holes(blob[box])
    return blob
