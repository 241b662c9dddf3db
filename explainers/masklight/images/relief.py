"""What stands out from a picture's background: vehicles, shadows, reflectors, lines and marks."""

import math
from dataclasses import dataclass

import numpy as np

from masklight.core.arrays import Array, Booleans, Floats
from masklight.core.call import checkpoint
from masklight.images.filters import UNFILTERED, filtered, smoothed
from masklight.images.morphology import blobs_of, by_a_diamond, grown
from masklight.images.robust import median, median_and_spread
from masklight.images.scale import block_means

PLAIN, BRIGHT, DARK = range(3)
SIDE = 100  # a picture of twice this side or more is surveyed at a smaller scale
GRAIN, BLOB, TERRAIN = 1.0, 1.5, 6.0  # pixels of smoothing
# In robust standard deviations: where a blob begins, what its pixels must add up to beyond that, and where a line does.
BLOB_EDGE, BLOB_MASS, LINE_EDGE = 1.8, 10, 3.5
ACROSS_A_LINE, ALONG_A_LINE = (-0.25, -0.25, 0, 0.5, 0.5, 0, -0.25, -0.25), (1 / 31,) * 31
# If more of the pixels' spread survives smoothing, the picture has no one background. Colour is seldom radar.
UNEVEN_IN_GREY, UNEVEN_IN_COLOUR = 0.55, 0.35
LEAST_SPREAD = 0.01  # of the range, for a background without noise


@dataclass(frozen=True, eq=False)
class Relief:
    step: int  # pixels of the picture in each of these
    grain: Floats  # robust standard deviations from the background's level, hardly smoothed
    kinds: Array  # PLAIN, BRIGHT or DARK
    even: bool  # whether most of the picture is one background, as a SAR chip's clutter is

    @property
    def background(self) -> Booleans:
        """With a margin, unless that leaves nothing."""
        clear = ~grown(self.kinds != PLAIN, 2)
        return clear if clear.any() else ~clear


def survey(picture: Floats) -> Relief:
    """Of [height, width], or [height, width, channels]."""
    brightness, uneven = (picture, UNEVEN_IN_GREY) if picture.ndim == 2 else (picture.mean(axis=2), UNEVEN_IN_COLOUR)
    step = max(1, min(math.isqrt(brightness.size // SIDE**2), *brightness.shape))
    # The root evens out speckle, whose spread grows with the level.
    roots = np.sqrt(brightness - min(0, brightness.min()))
    small = block_means(roots, step)
    small = small - median(small)  # so that a background without noise stays flat in the filters
    blobs, kinds = _deviations(smoothed(small, BLOB)), np.full(small.shape, PLAIN, np.uint8)
    lines = [_row_deviations(small), _row_deviations(small.T).T]
    for kind, sign in ((DARK, -1), (BRIGHT, 1)):
        checkpoint()
        on_line = (np.maximum(sign * lines[0], sign * lines[1]) > LINE_EDGE) & (sign * blobs > 0.5)
        kinds[by_a_diamond(_heavy_blobs(sign * blobs - BLOB_EDGE) | on_line, 1)] = kind
    terrain, pixels = _spread(smoothed(small, TERRAIN)), _spread(roots[::step, ::step])
    even = terrain <= uneven * pixels or pixels <= LEAST_SPREAD * np.ptp(small)
    return Relief(step, _deviations(smoothed(small, GRAIN)), kinds, bool(even))


def _spread(values: Floats) -> float:
    return median_and_spread(values)[1]


def _deviations(values: Floats) -> Floats:
    level, spread = median_and_spread(values)
    scaled: Floats = (values - level) / (max(spread, LEAST_SPREAD * float(np.ptp(values))) or 1)
    return scaled


def _heavy_blobs(excess: Floats) -> Booleans:
    heavy: Booleans = excess > 0
    blobs = blobs_of(heavy)[heavy]
    heavy[heavy] = (np.bincount(blobs, excess[heavy]) > BLOB_MASS)[blobs]
    return heavy


def _row_deviations(picture: Floats) -> Floats:
    """Interference and lost pulses run along a row or a column, and may be too thin to make a blob."""
    ridges = filtered(picture, ACROSS_A_LINE, UNFILTERED)
    limit = 2 * _spread(ridges)  # or one bright point would pass for a line
    return _deviations(filtered(ridges.clip(-limit, limit), UNFILTERED, ALONG_A_LINE))
