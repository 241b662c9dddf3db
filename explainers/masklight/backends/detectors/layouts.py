"""Finds the boxes and the scores in each layout of a detector's outputs, still in the model's own terms."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from masklight.core.arrays import Array, Floats, Size
from masklight.core.errors import ModelError

Outputs = Mapping[str, Array]
STRIDES = ((8, 16, 32), (8, 16, 32, 64))  # of YOLO's grids


class Found(NamedTuple):
    boxes: Floats  # [images, 4, proposals]
    scores: Floats  # [images, classes, proposals]
    objectness: Floats | None = None  # [images, proposals]


def yolov8(outputs: Outputs, size: Size) -> Found:
    table = _table(outputs, "[images, 4 + classes, proposals]", columns=5, axis=1)
    return Found(table[:, :4], table[:, 4:])


def yolov5(outputs: Outputs, size: Size) -> Found:
    table = _table(outputs, "[images, proposals, 5 + classes]", columns=6, axis=2).swapaxes(1, 2)
    return Found(table[:, :4], table[:, 5:], table[:, 4])


def yolox(outputs: Outputs, size: Size) -> Found:
    """As YOLOv5, but each cell gives the centre's offset and the logarithm of the size, in strides."""
    found = yolov5(outputs, size)
    if (cells := grid_cells(size, found.boxes.shape[2])) is None:
        raise ModelError(
            f"detector: YOLOX's grids for {size[0]}×{size[1]} pixels don't have {found.boxes.shape[2]:,} cells; "
            'if the graph decodes its own boxes, say "yolov5"'
        )
    corners, strides = cells[:2], cells[2]
    boxes = np.concatenate([found.boxes[:, :2] + corners, np.exp(found.boxes[:, 2:].clip(max=20))], axis=1)
    return found._replace(boxes=boxes * strides)


def boxes_and_scores(outputs: Outputs, size: Size) -> Found:
    tables = {name: values[:, :, 0] if values.shape[2:] == (1, 4) else values for name, values in outputs.items()}
    boxes = pick(tables, ("box", "loc"), lambda values: values.ndim == 3 and values.shape[2] == 4)
    count = tables[boxes].shape[1] if boxes else 0
    others = {name: values for name, values in tables.items() if name != boxes}
    scores = pick(others, ("logit", "score", "conf", "prob"), lambda values: count in values.shape[1:3])
    if not (boxes and scores):
        raise unexpected(outputs, "boxes, [images, proposals, 4], and scores, [images, proposals, classes]")
    table = np.atleast_3d(tables[scores])
    return Found(tables[boxes].swapaxes(1, 2), table.swapaxes(1, 2) if table.shape[1] == count else table)


LAYOUTS: dict[str, Callable[[Outputs, Size], Found]] = {
    "yolov8": yolov8,
    "yolov5": yolov5,
    "yolox": yolox,
    "detr": boxes_and_scores,
    "boxes-scores": boxes_and_scores,
}


@functools.lru_cache(32)
def grid_cells(size: Size, count: int) -> Floats | None:
    """[3, cells]: each one's column, row and stride. None unless YOLO's grids have that many."""
    for strides in STRIDES:
        grids = [np.indices((size[0] // stride, size[1] // stride)).reshape(2, -1)[::-1] for stride in strides]
        if sum(grid.shape[1] for grid in grids) == count:
            levels = [np.insert(grid, 2, stride, axis=0) for grid, stride in zip(grids, strides, strict=True)]
            return np.concatenate(levels, axis=1).astype(np.float32)
    return None


def pick(outputs: Outputs, words: tuple[str, ...], fits: Callable[[Array], bool]) -> str | None:
    """The one output that fits, or among several the one whose name has one of these words."""
    names = [name for name, values in outputs.items() if fits(values)]
    if len(names) > 1:
        names = [name for name in names if any(word in name.lower() for word in words)]
    return names[0] if len(names) == 1 else None


def unexpected(outputs: Outputs, expected: str) -> ModelError:
    found = ", ".join(f"{name!r} {values.dtype.name}{list(values.shape)}" for name, values in outputs.items())
    return ModelError(f"detector: this layout has {expected}, but the model gave {found or 'nothing'}")


def _table(outputs: Outputs, expected: str, *, columns: int, axis: int) -> Floats:
    if not (name := pick(outputs, ("output",), lambda values: values.ndim == 3 and values.shape[axis] >= columns)):
        raise unexpected(outputs, f"one output, {expected}")
    return outputs[name]
