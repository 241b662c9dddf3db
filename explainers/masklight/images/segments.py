"""The parts of an image that a caller wants ranked: those of a label image, or a chip's scattering centres."""

from dataclasses import dataclass
from math import prod

import numpy as np
import scipy

from masklight.core.arrays import Array, Floats, Integers
from masklight.core.call import reserving
from masklight.core.errors import InvalidInput, LimitExceeded
from masklight.core.limits import Limits
from masklight.images.chip import Chip
from masklight.images.formats import Source
from masklight.images.fragments import fragments_of
from masklight.images.regions import read_label_plane
from masklight.images.scale import full_size
from masklight.images.superpixels import Superpixels, most_fragments

SCATTERERS = "scatterers"
MOST_SEGMENTS, MOST_SCATTERERS = 1000, 24
PEAK_HEIGHT = 4.5  # robust standard deviations above the background, which speckle all but never reaches
PEAK_SPACING, PEAK_RADIUS = 5, 3  # pixels
OTHER_FRAGMENTS = 16


@dataclass(frozen=True, eq=False)
class Segments:
    fragments: Superpixels  # they cover all that the model sees, and those to rank come first
    labels: list[int]  # of those to rank
    positions: Floats  # [those to rank, 2], in the model's pixels

    @property
    def count(self) -> int:
        return len(self.fragments.areas)


def read_segments(source: Source, chip: Chip, limits: Limits) -> Segments:
    if isinstance(source, str) and source.strip().lower() == SCATTERERS:
        with reserving(64 * prod(chip.size)):
            return _scatterers(chip)
    plane = read_label_plane(source, chip, limits, "segments")
    with reserving(32 * plane.size + 48 * prod(chip.size)):
        return _of_label_image(plane, chip)


def _of_label_image(plane: Array, chip: Chip) -> Segments:
    values = np.unique(plane)
    if values.dtype.kind == "c" or not ((np.abs(values) < 2.0**63) & (values == np.round(values))).all():
        raise InvalidInput("segments: a label image holds whole numbers, one for each segment")
    if len(values) > MOST_SEGMENTS:
        raise LimitExceeded(f"segments: {len(values):,} values are over the limit of {MOST_SEGMENTS:,}")
    indices = np.searchsorted(values, chip.placement.labels_to_model(plane))
    seen = np.bincount(indices.ravel(), minlength=len(values)) > 0
    if not seen.all():
        chip.notes.warnings.append(
            f"{(~seen).sum()} of the segments, such as {int(values[~seen][0])}, lie outside the part that the model "
            "sees or are too small for it, and aren't ranked"
        )
    fragments = Superpixels.of(indices, 1, chip.size)
    return Segments(fragments, [int(value) for value in values[seen]], fragments.centres)


def _scatterers(chip: Chip) -> Segments:
    """Each has the pixels round its peak, and is numbered from 1 by brightness. The rest is cut up coarsely."""
    relief = chip.relief
    peaks = _peaks(relief.grain)
    numbers = np.zeros(relief.grain.shape, int)
    if len(peaks):
        numbers[tuple(peaks.T)] = 1 + np.arange(len(peaks))
        distances, nearest = scipy.ndimage.distance_transform_edt(numbers == 0, return_indices=True)
        numbers = np.where(distances <= PEAK_RADIUS, numbers[tuple(nearest)], 0)
    else:
        chip.notes.warnings.append("no scatterer stands out from the background, so none is ranked")
    numbers = full_size(numbers, relief.step, chip.size)
    others = fragments_of(chip, min(OTHER_FRAGMENTS, most_fragments(chip.size))).labels
    fragments = Superpixels.of(np.where(numbers, numbers, 1 + len(peaks) + others).astype(int), 1, chip.size)
    return Segments(fragments, list(range(1, len(peaks) + 1)), (peaks + 0.5) * relief.step - 0.5)


def _peaks(heights: Floats) -> Integers:
    """[peaks, 2], the highest first. A plateau, where the samples were clipped, is one peak."""
    tops = (heights == scipy.ndimage.maximum_filter(heights, PEAK_SPACING)) & (heights > PEAK_HEIGHT)
    plateaus, count = scipy.ndimage.label(tops, np.ones((3, 3)))
    if not count:
        return np.zeros((0, 2), int)
    depths = scipy.ndimage.distance_transform_cdt(tops)
    peaks = np.array(scipy.ndimage.maximum_position(depths, plateaus, 1 + np.arange(count)))
    highest: Integers = peaks[np.argsort(-heights[tuple(peaks.T)], kind="stable")[:MOST_SCATTERERS]]
    return highest
