"""What a detector found, or what a caller thinks that it should have."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from masklight_api.box import Box, as_box


@dataclass(frozen=True)
class Detection:
    """A box in the image as sent. As a target of your own it needs no more than that, and usually a label."""

    box: Box
    label: str | None = None
    score: float | None = None
    class_index: int | None = None
    xyxy: list[float] = field(default_factory=list, repr=False, hash=False)  # left, top, right and bottom, unrounded


def as_detection(target: Any) -> Detection | None:
    """The detection that a target stands for: itself, a Box, a pair of a box and a class, or a dictionary."""
    if isinstance(target, Mapping) and "box" in target and target.keys() <= Detection.__annotations__.keys():
        target = Detection(**target)
    elif isinstance(target, Box):
        target = Detection(target)
    elif isinstance(target, tuple) and len(target) == 2 and as_box(target[0]):
        target = Detection(*target)
    if not (isinstance(target, Detection) and (box := as_box(target.box))):
        return None
    label: Any = target.label
    if hasattr(label, "__index__"):
        return replace(target, box=box, label=None, class_index=int(label))
    return replace(target, box=box)
