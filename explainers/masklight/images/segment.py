"""Finds a chip's vehicle and shadow from its brightness alone.

A chip is cut round its vehicle, and a shadow begins at the vehicle. So other bright or dark things, such as a corner
reflector or a pond, stay in the clutter even where they stand out more.
"""

import numpy as np
import scipy

from masklight.core.arrays import Booleans, Floats, Integers
from masklight.images.filters import smoothed
from masklight.images.morphology import blobs_of, closed, filled, grown
from masklight.images.robust import median, median_and_spread

SMOOTHING = 2.0  # pixels: enough to average speckle out
BRIGHT, DARK = 3.0, -1.5  # robust standard deviations from the clutter's level
LINE = 1.5  # likewise, of three quarters of a row or column
BRIGHTEST = 8.0  # likewise; brighter pixels count no more, or one reflector would outweigh a hull
LIGHTEST_VEHICLE = 0.1  # of the heaviest blob's weight
CENTRE_SPREAD = 0.15  # of the chip's side: the standard deviation of the vehicle's position
SHADOW_GAP = 12  # pixels between the two blobs, at most: the far side of a hull is neither bright nor dark


def target_and_shadow(brightness: Floats) -> tuple[Booleans, Booleans]:
    """A strong bright blob near the centre, and the dark one that is strongest beside it."""
    smooth = smoothed(brightness - median(brightness[::2, ::2]), SMOOTHING)
    level, spread = median_and_spread(smooth[::2, ::2])  # neighbours are alike
    deviation = _without_lines(_without_lines(smooth - level, LINE * spread).T, LINE * spread).T

    blobs = blobs_of(closed(deviation > BRIGHT * spread))
    weight = deviation.clip(0, BRIGHTEST * spread or None)
    rows, columns = map(_centrality, blobs.shape)
    whole, central = _totals(blobs, weight), _totals(blobs, weight * rows[:, None] * columns)
    target = _best(blobs, central * (whole >= LIGHTEST_VEHICLE * whole.max()))

    blobs = blobs_of(closed(deviation < DARK * spread))
    near = grown(target, SHADOW_GAP)
    return target, _best(blobs, _totals(blobs, -deviation * near))


def _without_lines(deviation: Floats, least: float) -> Floats:
    """Levels the rows that are bright or dark from edge to edge, as interference and lost pulses make them."""
    ordered = np.sort(deviation[:, ::2], axis=1)
    quarter = ordered.shape[1] // 4
    low, middle, high = ordered[:, [quarter, 2 * quarter, -1 - quarter]].T
    levelled: Floats = deviation - (middle * ((low > least) | (high < -least)))[:, None]
    return levelled


def _centrality(side: int) -> Floats:
    centrality: Floats = np.exp(-0.5 * (np.linspace(-0.5, 0.5, side, dtype=np.float32) / CENTRE_SPREAD) ** 2)
    return centrality


def _totals(blobs: Integers, weight: Floats | Booleans) -> Floats:
    """For each blob's label, with 0 for the pixels in none."""
    inside = blobs > 0
    return np.bincount(blobs[inside], weight[inside], minlength=1).astype(float)


def _best(blobs: Integers, scores: Floats) -> Booleans:
    """The blob with the highest score, with its holes filled; none unless that is positive."""
    if not (best := int(scores.argmax())):
        return np.zeros(blobs.shape, bool)
    blob: Booleans = blobs == best
    box = scipy.ndimage.find_objects(blobs, best)[-1]
    blob[box] = filled(blob[box])
    return blob
