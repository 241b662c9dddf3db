"""Named parts of an image, from boxes, a mask, a label image or VOC XML."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from xml.etree import ElementTree

import numpy as np
from PIL import PngImagePlugin

from masklight.arrays import Array, Booleans, shape_text
from masklight.errors import InvalidInput, LimitExceeded
from masklight.images.box import Box, checked_box
from masklight.images.chip import Chip
from masklight.images.formats import Source, read_content, read_samples
from masklight.images.segment import target_and_shadow
from masklight.limits import Limits

RegionSource = Source | Box | Mapping[str, int] | Sequence[Box | Mapping[str, int]]
CLUTTER, TARGET, SHADOW = "clutter", "target", "shadow"
DEFAULT_LABELS = {0: CLUTTER, 1: TARGET, 2: SHADOW}


@dataclass(frozen=True)
class Regions:
    masks: dict[str, Booleans]  # each of the window's size

    def union(self, names: Sequence[str]) -> Booleans:
        missing = [name for name in names if name not in self.masks]
        if missing:
            raise InvalidInput(f"select: there is no region {missing[0]!r:.60}; there are {', '.join(self.masks)}")
        union: Booleans = np.logical_or.reduce([self.masks[name] for name in names])
        return union

    @property
    def objects(self) -> list[str]:
        return [name for name in self.masks if name != CLUTTER]


def read_regions(source: RegionSource, labels: Mapping[int, str] | None, chip: Chip, limits: Limits) -> Regions:
    if is_dataclass(source) or isinstance(source, Mapping):
        return _from_boxes([(TARGET, source)], chip, limits)
    if isinstance(source, list | tuple):
        return _from_boxes([(TARGET, box) for box in source], chip, limits)
    if not isinstance(source, bytes | str | os.PathLike):
        return _from_array(read_samples(np.asarray(source), limits, "region").values, labels, chip, limits)
    content = read_content(source, limits, "region")
    if re.match(rb"(\xef\xbb\xbf)?\s*<|\xff\xfe|\xfe\xff", content):
        return _from_boxes(_voc_boxes(content, chip), chip, limits)
    return _from_array(_label_values(content, limits), labels, chip, limits)


def segmented(chip: Chip) -> Regions:
    """The vehicle and its shadow, found in the part of a SAR chip that the model sees."""
    target, shadow = (chip.placement.to_image(mask) > 0.5 for mask in target_and_shadow(chip.pixels.mean(axis=0)))
    return Regions({CLUTTER: ~(target | shadow), TARGET: target, SHADOW: shadow & ~target})


def _label_values(content: bytes, limits: Limits) -> Array:
    samples = read_samples(content, limits, "region")
    if samples.format == "JPEG":
        raise InvalidInput("region: JPEG changes the values of a mask; save it as PNG")
    if samples.format == "PNG":
        try:
            image = PngImagePlugin.PngImageFile(io.BytesIO(content))
            if image.mode == "P":
                return np.asarray(image)  # the indices are the labels; the palette only colours them
        except (OSError, SyntaxError, ValueError) as failure:
            raise InvalidInput(f"region: can't read this PNG file: {failure}") from failure
    return samples.values[..., :-1] if samples.alpha else samples.values


def _from_array(values: Array, labels: Mapping[int, str] | None, chip: Chip, limits: Limits) -> Regions:
    if values.ndim == 3 and (values == values[..., :1]).all():
        values = values[..., 0]
    if values.shape == chip.scene_size:
        values = values[chip.window.slices]
    if values.shape != chip.window.size:
        raise InvalidInput(
            f"region: it is {shape_text(values.shape)}, but must be one plane of the image's size, "
            f"{shape_text(chip.scene_size)}"
        )
    found = set(np.unique(values).tolist())
    if not labels:
        white = next((white for white in (255, 65535) if found <= {0, white} and white in found), 1)
        is_mask = values.dtype.kind == "b" or white > 1
        labels = {0: CLUTTER, white: TARGET} if is_mask else DEFAULT_LABELS
    unnamed = found - labels.keys()
    if unnamed:
        raise InvalidInput(f"region: the value {unnamed.pop()} has no name; give one for each value in region_labels")
    limits.check("targets", len(set(labels.values())), "region_labels")
    masks: dict[str, Booleans] = {}
    for value in found | {next(v for v in labels if labels[v] == name) for name in set(labels.values())}:
        masks[labels[value]] = masks.get(labels[value], False) | (values == value)
    return Regions({name: masks[name] for name in labels.values()})


def _from_boxes(boxes: Sequence[tuple[str, object]], chip: Chip, limits: Limits) -> Regions:
    if not boxes:
        raise InvalidInput("region: it has no boxes")
    if len(boxes) > 1000:
        raise LimitExceeded(f"region: {len(boxes):,} boxes are over the limit of 1,000; send a mask")
    names = dict.fromkeys(name for name, _ in boxes)
    limits.check("targets", len(names), "region (kinds of object)")
    masks = {name: np.zeros(chip.scene_size, bool) for name in names}
    for name, box in boxes:
        masks[name][checked_box(box, chip.scene_size, "region").slices] = True
    windowed = {name: mask[chip.window.slices] for name, mask in masks.items()}
    return Regions({CLUTTER: ~np.logical_or.reduce(list(windowed.values())), **windowed})


def _voc_boxes(content: bytes, chip: Chip) -> list[tuple[str, object]]:
    height, width = chip.scene_size

    def number(element: ElementTree.Element, path: str) -> int:
        try:
            return round(float(element.findtext(path, "")))
        except (ValueError, OverflowError):
            raise InvalidInput(f"region: the VOC file has no number at {element.tag}/{path}") from None

    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as failure:
        raise InvalidInput(f"region: can't read this XML file: {failure}") from None
    if root.find("size") is not None:
        stated = (number(root, "size/height"), number(root, "size/width"))
        if all(stated) and stated != chip.scene_size:
            raise InvalidInput(
                f"region: the VOC file describes a {shape_text(stated)} image, not {shape_text(chip.scene_size)}"
            )
    # VOC counts from 1 and includes both ends; annotation tools often overshoot the edge.
    return [
        (
            item.findtext("name", "").strip() or TARGET,
            Box(
                row_start=max(number(item, "bndbox/ymin") - 1, 0),
                row_stop=min(number(item, "bndbox/ymax"), height),
                column_start=max(number(item, "bndbox/xmin") - 1, 0),
                column_stop=min(number(item, "bndbox/xmax"), width),
            ),
        )
        for item in root.findall("object")
    ]
