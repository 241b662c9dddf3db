"""Named parts of an image, from boxes, a mask, a label image or VOC XML."""

import functools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from masklight.core.arrays import Array, Booleans, Floats, shape_text
from masklight.core.call import checkpoint, reserving
from masklight.core.errors import InvalidInput, LimitExceeded
from masklight.core.limits import Limits
from masklight.images.box import checked_box, within
from masklight.images.chip import Chip
from masklight.images.formats import Source, read_content, read_samples
from masklight.images.formats.pictures import read_palette_indices
from masklight.images.segment import target_and_shadow
from masklight.images.voc import read_voc
from masklight_api.box import Box, BoxLike, as_boxes

RegionSource = Source | BoxLike | Sequence[BoxLike]
CLUTTER, TARGET, SHADOW = "clutter", "target", "shadow"
MOST_SHAPES = 1000
DEFAULT_LABELS = {0: CLUTTER, 1: TARGET, 2: SHADOW}


@dataclass(frozen=True)
class Regions:
    masks: dict[str, Booleans]  # each of the window's size

    def union(self, names: Sequence[str]) -> Booleans:
        missing = [name for name in names if name not in self.masks]
        if missing:
            raise InvalidInput(f"select: there is no region {missing[0]!r:.60}; there are {', '.join(self.masks)}")
        union: Booleans = functools.reduce(np.logical_or, (self.masks[name] for name in names))
        return union

    @property
    def objects(self) -> list[str]:
        return [name for name in self.masks if name != CLUTTER]


def read_regions(source: RegionSource, labels: Mapping[int, str] | None, chip: Chip, limits: Limits) -> Regions:
    if (boxes := as_boxes(source)) is not None:
        return from_shapes([(TARGET, checked_box(box, chip.scene_size, "region")) for box in boxes], chip, limits)
    given = (
        read_content(source, limits, "region") if isinstance(source, bytes | str | os.PathLike) else np.asarray(source)
    )
    if isinstance(given, bytes) and re.match(rb"(\xef\xbb\xbf)?\s*<|\xff\xfe|\xfe\xff", given):
        shapes = [
            (name or TARGET, shape if isinstance(shape, np.ndarray) else checked_box(shape, chip.scene_size, "region"))
            for name, shape in read_voc(given, chip.scene_size)
        ]
        return from_shapes(shapes, chip, limits)
    values = read_label_plane(given, chip, limits, "region", named=bool(labels))
    limits.check("targets", len(set((labels or {}).values())), "region_labels")
    with reserving(values.size * (3 * values.itemsize + len(set((labels or DEFAULT_LABELS).values())) + 2)):
        return _named_masks(values, labels)


def read_label_plane(source: Source, chip: Chip, limits: Limits, field: str, *, named: bool = False) -> Array:
    """Of the window's size. The caller has `named` the values, or not."""
    if isinstance(source, bytes | str | os.PathLike):
        values = _label_values(read_content(source, limits, field), limits, field, named=named)
    else:
        values = read_samples(np.asarray(source), limits, field).values
    if values.ndim == 3 and (values == values[..., :1]).all():
        values = values[..., 0]
    if values.shape == chip.scene_size:
        inside, scene = chip.window.clipped(chip.scene_size), values
        values = np.zeros(chip.window.size, scene.dtype)
        values[within(inside, chip.window).slices] = scene[inside.slices]
    if values.shape != chip.window.size:
        raise InvalidInput(
            f"{field}: it is {shape_text(values.shape)}, but must be one plane of the image's size, "
            f"{shape_text(chip.scene_size)}"
        )
    return values


def segmented(chip: Chip) -> Regions:
    """The vehicle and its shadow, found in the part of a SAR chip that the model sees."""
    with reserving(48 * prod(chip.size) + 20 * prod(chip.window.size)):
        found = target_and_shadow(chip.pixels.mean(axis=0))
        target, shadow = (chip.placement.to_image(mask) > 0.5 for mask in found)
        return Regions({CLUTTER: ~(target | shadow), TARGET: target, SHADOW: shadow & ~target})


def _label_values(content: bytes, limits: Limits, field: str, *, named: bool) -> Array:
    """What is transparent or no-data has the value 0."""
    samples = read_samples(content, limits, field)
    if samples.format == "JPEG":
        raise InvalidInput(f"{field}: JPEG changes the values of a mask; save it as PNG")
    with reserving(4 * samples.values.nbytes):
        try:
            if samples.format == "PNG" and (indices := read_palette_indices(content)) is not None:
                return indices  # the palette only colours the labels
        except (OSError, SyntaxError, ValueError) as failure:
            raise InvalidInput(f"{field}: can't read this PNG file: {failure}") from failure
        opaque = samples.without_alpha()
        values, missing = opaque.decoded()
        if missing is None or missing.all():
            return values
        if samples.alpha and not named:
            painted = ~missing[..., 0]
            colour = values[np.unravel_index(painted.argmax(), painted.shape)]
            if ((values == colour) | missing).all() and (colour.max() > 2 or not colour.any()):
                return painted  # a layer in one colour marks the target by where it is painted
        if not values.any():
            raise InvalidInput(
                f"{field}: all of it but the value 0 is no-data or transparent, which leaves no object; "
                "save the mask without a no-data value or transparency"
            )
        return values


def _named_masks(values: Array, labels: Mapping[int, str] | None) -> Regions:
    if not labels:
        brightest = values.max().item()
        is_mask = values.dtype.kind == "b" or brightest in (255, 65535)
        labels = {0: CLUTTER, brightest or 1: TARGET} if is_mask else DEFAULT_LABELS
    if len(labels) > MOST_SHAPES:
        raise LimitExceeded(f"region_labels: {len(labels):,} values are over the limit of {MOST_SHAPES:,}")
    masks = {name: np.zeros(values.shape, bool) for name in labels.values()}
    for value, name in labels.items():
        checkpoint()
        masks[name] |= values == value
    regions = Regions(masks)
    if not (named := regions.union(list(masks))).all():
        unnamed = values[np.unravel_index(named.argmin(), named.shape)]
        raise InvalidInput(f"region: the value {unnamed} has no name; give one for each value in region_labels")
    return regions


def from_shapes(shapes: Sequence[tuple[str, Box | Floats]], chip: Chip, limits: Limits) -> Regions:
    """Each shape is a box, or an array of a polygon's corners, in the image as sent."""
    if not shapes:
        raise InvalidInput("region: it has no boxes")
    if len(shapes) > MOST_SHAPES:
        raise LimitExceeded(f"region: {len(shapes):,} boxes are over the limit of {MOST_SHAPES:,}; send a mask")
    names = dict.fromkeys(name for name, _ in shapes)
    limits.check("targets", len(names), "region (kinds of object)")
    window = chip.window
    with reserving((len(names) + 3) * prod(window.size)):
        objects = Regions({name: np.zeros(window.size, bool) for name in names})
        for name, shape in shapes:
            checkpoint()
            if isinstance(shape, Box):
                objects.masks[name][within(shape, window).slices] = True
            else:
                _paint_polygon(objects.masks[name], shape - (window.column_start, window.row_start))
        return Regions({CLUTTER: ~objects.union(list(names)), **objects.masks})


def _paint_polygon(mask: Booleans, corners: Floats) -> None:
    """Marks the pixels whose centres lie inside, by where each row crosses the edges."""
    (x, y), (next_x, next_y) = corners.T, np.roll(corners, -1, axis=0).T
    for row in range(max(0, int(y.min())), min(len(mask), int(y.max()) + 1)):
        checkpoint()
        crossed = (y <= row + 0.5) != (next_y <= row + 0.5)
        along = (row + 0.5 - y[crossed]) / (next_y - y)[crossed]
        columns = np.ceil(np.sort(x[crossed] + along * (next_x - x)[crossed]) - 0.5).clip(0).astype(int)
        for start, stop in columns.reshape(-1, 2):
            mask[row, start:stop] = True
