"""Tells a detector's layout from its outputs for a probe image, where they leave no doubt."""

import contextlib

import numpy as np

from masklight.backends.detectors.decisions import has_decisions
from masklight.backends.detectors.layouts import Outputs, boxes_and_scores, grid_cells
from masklight.contract.scores import within_unit
from masklight.core.arrays import Floats, Size
from masklight.core.errors import ModelError

ANCHORS = 3  # of YOLOv5, in each cell


def recognise(outputs: Outputs, size: Size, *, suppresses: bool) -> str | None:
    """`suppresses` says whether the graph has an operator for non-maximum suppression."""
    if suppresses or has_decisions(outputs):
        return "end-to-end"
    if {"logits", "pred_boxes"} <= outputs.keys():
        return "detr"
    with contextlib.suppress(ModelError):
        if boxes_and_scores(outputs, size).boxes.shape[2] > 1:
            return "boxes-scores"
    tables = [values for values in outputs.values() if values.ndim != 5]  # YOLOv5 may add its raw grids
    return _of_one_table(tables[0][0], size) if len(tables) == 1 and tables[0].ndim == 3 else None


def _of_one_table(table: Floats, size: Size) -> str | None:
    rows, columns = table.shape
    if 4 < rows < columns and within_unit(table[4:]) and _are_sizes_in_pixels(table[2:4]):
        return "yolov8"
    if columns < 6:
        return None
    if within_unit(table[:, 4:]):
        if rows % ANCHORS == 0 and grid_cells(size, rows // ANCHORS) is not None:
            return "yolov5"
        if grid_cells(size, rows) is not None:  # with boxes in pixels, it could be YOLOv8's turned on its side
            return "yolox" if np.abs(table[:, :2]).mean() < 2 else None
    is_ranked = columns == 6 and (np.diff(table[:, 4]) <= 0).all() and (table[:, 5] % 1 == 0).all()
    return "end-to-end" if is_ranked and rows > 1 and within_unit(table[:, 4]) else None


def _are_sizes_in_pixels(values: Floats) -> bool:
    return bool(values.min() >= 0 and np.median(values) > 2)
