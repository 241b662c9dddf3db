"""The default method's fragments: small ones on what stands out, and large ones on the background."""

import numpy as np
from scipy.cluster.vq import vq

from masklight.core.arrays import Booleans, Floats, Integers
from masklight.core.call import checkpoint, reserving
from masklight.images.chip import Chip
from masklight.images.relief import BRIGHT, DARK, PLAIN, Relief
from masklight.images.superpixels import SMALLEST_FRAGMENT, Superpixels, quick_superpixels

STANDING_OUT = 0.65  # of the fragments
DARK_WEIGHT = 0.35  # of a dark pixel against a bright one in sharing those out, since a shadow has less detail
# Pixels of distance that one deviation of brightness counts as. So much on the background that its brighter and darker
# grains fall into different fragments: a model often reads them in opposite ways, and together they would cancel.
OBJECT_GRAIN, BACKGROUND_GRAIN = 1.0, 50.0
WIDEST_GRAIN = 2.0  # deviations; rarer grains would make fragments too small to measure
POINTS_A_CELL, ITERATIONS = 30, 3
PIECES, SMALLEST_PIECE = 4, 12
COMPACT = 4.5  # pixels from its centre, as a root mean square, within which a fragment is left whole


def fragments_of(chip: Chip, count: int) -> Superpixels:
    if not chip.relief.even:
        return quick_superpixels(chip.picture, count)
    with reserving(96 * chip.relief.kinds.size + 16 * chip.pixels[0].size):
        return Superpixels.of(_by_relief(chip.relief, count), chip.relief.step, chip.size)


def _by_relief(relief: Relief, count: int) -> Integers:
    labels, kinds = np.zeros(relief.kinds.shape, int), relief.kinds
    weights = {BRIGHT: (kinds == BRIGHT).sum(), DARK: DARK_WEIGHT * (kinds == DARK).sum()}
    counts = {
        kind: min(int(STANDING_OUT * count * weight / (sum(weights.values()) or 1)), int(weight) // SMALLEST_FRAGMENT)
        for kind, weight in weights.items()
    }
    counts[PLAIN] = count - sum(counts.values())
    for kind, cells in counts.items():
        inside = kinds == kind
        grain = relief.grain[inside]
        height = BACKGROUND_GRAIN * grain.clip(-WIDEST_GRAIN, WIDEST_GRAIN) if kind == PLAIN else OBJECT_GRAIN * grain
        if count > 1 and inside.any():
            labels[inside] = labels.max() + 1 + _cells(np.column_stack([np.argwhere(inside), height]), cells)
    return labels


def split(fragments: Superpixels, chosen: Integers) -> tuple[Superpixels, Integers]:
    """With the chosen ones cut into compact pieces; and for each fragment now, the one that it was part of."""
    labels = fragments.coarse * PIECES
    for fragment in chosen:
        inside = fragments.coarse == fragment
        labels[inside] += _cells(np.argwhere(inside), min(PIECES, inside.sum() // SMALLEST_PIECE))
    return Superpixels.of(labels, fragments.step, fragments.size), np.flatnonzero(np.bincount(labels.ravel())) // PIECES


def can_split(fragments: Superpixels) -> Booleans:
    labels, sizes = fragments.coarse, fragments.areas * fragments.coarse.size
    rows, columns = (np.arange(side, dtype=float) ** 2 for side in labels.shape)
    squares = np.bincount(labels.ravel(), (rows[:, None] + columns).ravel()) / sizes
    spreads = squares - np.square(fragments.centres / fragments.step).sum(axis=1)
    worth_it: Booleans = (spreads > COMPACT**2) & (sizes >= 2 * SMALLEST_PIECE)
    return worth_it


def _cells(points: Floats | Integers, count: int) -> Integers:
    """k-means, from centres as far apart as can be, so that each lone blob gets one."""
    points = points.astype(np.float32)
    sample = points[:: len(points) // (POINTS_A_CELL * max(1, count)) | 1]  # odd, or it might keep to a few columns
    centres, distances = [sample[len(sample) // 2]], np.full(len(sample), np.inf)
    for _ in range(min(count, len(sample)) - 1):
        distances = np.minimum(distances, np.square(sample - centres[-1]).sum(axis=1))
        centres.append(sample[distances.argmax()])
    means = np.array(centres)
    for _ in range(ITERATIONS):
        checkpoint()
        cells = vq(sample, means, check_finite=False)[0]
        sizes = np.bincount(cells)
        means = np.array([np.bincount(cells, axis)[sizes > 0] / sizes[sizes > 0] for axis in sample.T], np.float32).T
    nearest: Integers = vq(points, means, check_finite=False)[0]
    return nearest
