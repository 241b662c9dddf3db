"""The default method's fragments: small ones on what stands out, and large ones on the background."""

import math
from collections.abc import Sequence

import numpy as np

from masklight.core.arrays import Array, Booleans, Floats, Integers
from masklight.core.call import checkpoint, reserving
from masklight.images.chip import Chip
from masklight.images.relief import BRIGHT, DARK, PLAIN, Relief
from masklight.images.superpixels import SMALLEST_FRAGMENT, Superpixels, most_fragments, quick_superpixels
from masklight_api import Box

STANDING_OUT = 0.65  # of the fragments
DARK_WEIGHT = 0.35  # of a dark pixel against a bright one in sharing those out, since a shadow has less detail
# Pixels of distance that one deviation of brightness counts as. So much on the background that its brighter and darker
# grains fall into different fragments: a model often reads them in opposite ways, and together they would cancel.
OBJECT_GRAIN, BACKGROUND_GRAIN = 1.0, 50.0
WIDEST_GRAIN = 2.0  # deviations; rarer grains would make fragments too small to measure
POINTS_A_CELL, ITERATIONS = 30, 3
OF_CONTEXT, COARSE_SIDE = 24, 150
PIECES, SMALLEST_PIECE = 4, 12
COMPACT = 4.5  # pixels from its centre, as a root mean square, within which a fragment is left whole


def fragments_of(chip: Chip, count: int) -> Superpixels:
    if not chip.relief.even:
        return quick_superpixels(chip.picture, count)
    with reserving(96 * chip.relief.kinds.size + 16 * chip.pixels[0].size):
        return Superpixels.of(_by_relief(chip.relief, count), chip.relief.step, chip.size)


def fragments_round(chip: Chip, boxes: Sequence[Box], count: int) -> Superpixels:
    """So many in each box, and a few for all the rest, where a detector may read context."""
    smallest = min(math.prod(box.size) for box in boxes)
    step = max(
        1, min(math.isqrt(math.prod(chip.size) // COARSE_SIDE**2), math.isqrt(smallest // count // 9), *chip.size)
    )
    with reserving(32 * math.prod(chip.size)):
        labels = fragments_of(chip, min(OF_CONTEXT, most_fragments(chip.size))).labels.copy()
        for box in sorted(boxes, key=lambda box: -math.prod(box.size)):
            inner = fragments_of(chip.cropped(box), min(count, most_fragments(box.size)))
            labels[box.slices] = labels.max() + 1 + inner.labels
        blocks = labels[step // 2 :: step, step // 2 :: step][: chip.size[0] // step, : chip.size[1] // step]
        return Superpixels.of(blocks, step, chip.size)


def _by_relief(relief: Relief, count: int) -> Integers:
    labels, kinds = np.zeros(relief.kinds.shape, int), relief.kinds
    weights = {BRIGHT: (kinds == BRIGHT).sum(), DARK: DARK_WEIGHT * (kinds == DARK).sum()}
    counts = {
        kind: min(int(STANDING_OUT * count * weight / (sum(weights.values()) or 1)), int(weight) // SMALLEST_FRAGMENT)
        for kind, weight in weights.items()
    }
    counts[PLAIN] = count - sum(counts.values())
    for kind, cells in counts.items():
        inside = np.flatnonzero(kinds == kind)
        grain = relief.grain.take(inside)
        height = BACKGROUND_GRAIN * grain.clip(-WIDEST_GRAIN, WIDEST_GRAIN) if kind == PLAIN else OBJECT_GRAIN * grain
        if count > 1 and len(inside):
            labels.put(inside, labels.max() + 1 + _cells([*np.divmod(inside, kinds.shape[1]), height], cells))
    return labels


def split(fragments: Superpixels, chosen: Integers) -> tuple[Superpixels, Integers]:
    """With the chosen ones cut into compact pieces; and for each fragment now, the one that it was part of."""
    labels = fragments.coarse * PIECES
    for fragment in chosen:
        inside = np.flatnonzero(fragments.coarse == fragment)
        pieces = _cells(np.divmod(inside, labels.shape[1]), min(PIECES, len(inside) // SMALLEST_PIECE))
        labels.put(inside, fragment * PIECES + pieces)
    return Superpixels.of(labels, fragments.step, fragments.size), np.flatnonzero(np.bincount(labels.ravel())) // PIECES


def can_split(fragments: Superpixels) -> Booleans:
    worth_it: Booleans = (fragments.spreads > COMPACT**2) & (fragments.sizes >= 2 * SMALLEST_PIECE)
    return worth_it


def _cells(coordinates: Sequence[Array], count: int) -> Integers:
    """k-means, from centres as far apart as can be, so that each lone blob gets one."""
    points = np.array([*coordinates, np.ones(len(coordinates[0]))], np.float32)  # the ones add constants in a product
    stride = points.shape[1] // (POINTS_A_CELL * max(1, count)) | 1  # odd, or it might keep to a few columns
    sample = points[:, ::stride].copy()
    terms, squares = _distance_terms(sample[:-1]), np.square(sample[:-1]).sum(axis=0)
    chosen, distances = [sample.shape[1] // 2], np.full(sample.shape[1], np.inf, np.float32)
    for _ in range(min(count, len(distances)) - 1):
        np.minimum(distances, terms[chosen[-1]] @ sample + squares, out=distances)
        chosen.append(int(distances.argmax()))
    means = sample[:-1, chosen]
    for _ in range(ITERATIONS):
        checkpoint()
        cells = _nearest(sample, means)
        sizes = np.bincount(cells)
        means = (np.array([np.bincount(cells, axis) for axis in sample[:-1]]) / sizes.clip(1))[:, sizes > 0]
    return _nearest(points, means)


def _distance_terms(centres: Floats) -> Floats:
    """A row for each centre. Its product with a point is their squared distance, less the point's own square."""
    return np.concatenate([-2 * centres, np.square(centres).sum(axis=0, keepdims=True)], dtype=np.float32).T


def _nearest(points: Floats, centres: Floats) -> Integers:
    """NumPy's `argmin` over so few centres takes several times as long."""
    distances = _distance_terms(centres) @ points
    countdown = np.arange(len(distances), 0, -1, dtype=np.uint16)[:, None]  # so that the first wins a tie
    nearest: Integers = len(distances) - ((distances == distances.min(axis=0)) * countdown).max(axis=0).astype(int)
    return nearest
