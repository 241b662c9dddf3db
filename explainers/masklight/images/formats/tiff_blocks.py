"""Decodes a window of a TIFF page from the tiles or strips under it."""

import itertools
from math import prod
from typing import Any

import numpy as np

from masklight.core.arrays import Array
from masklight.core.call import checkpoint, reserving
from masklight.core.errors import InvalidInput
from masklight.core.limits import Limits
from masklight.images.formats.decoding import Stored, all_bytes
from masklight_api import Box

JPEGS = (6, 7, 33007, 34892)  # compressions
MOST_WASTE = 8  # times the limit on pixels, that the blocks under one window may hold


def read_window(stored: Stored, page: Any, box: Box, limits: Limits) -> Array:
    """[planes, depth, height, width, samples], as tifffile shapes every page."""
    layout = page.keyframe
    planes, depth, height, width, samples = layout.shaped
    block = (layout.tiledepth, layout.tilelength, layout.tilewidth)
    block = block if layout.is_tiled else (1, min(layout.rowsperstrip or height, height), width)
    counts = (planes, *(-(-side // step) for side, step in zip((depth, height, width), block, strict=True)))
    rows, columns = (
        range(span.start // step, -(-span.stop // step)) for span, step in zip(box.slices, block[1:], strict=True)
    )
    limits.check_shape((*block, samples), "image (one tile)")
    decoded = len(rows) * len(columns) * prod(block[1:])
    limits.check("pixels", decoded // MOST_WASTE, f"image (1/{MOST_WASTE} of the tiles or strips under the window)")
    tables = {"jpegtables": page.jpegtables, "jpegheader": layout.jpegheader} if layout.compression in JPEGS else {}

    content, window = all_bytes(stored), np.empty((planes, depth, *box.size, samples), layout.dtype)
    with reserving(prod(block) * samples * layout.bitspersample // 4):  # a tile may be far larger than the image
        for plane, layer, row, column in itertools.product(range(planes), range(counts[1]), rows, columns):
            checkpoint()
            index = ((plane * counts[1] + layer) * counts[2] + row) * counts[3] + column
            values, _, shape = layout.decode(_block(content, page, index), index, **tables)
            top, left = row * block[1] - box.row_start, column * block[2] - box.column_start  # in the window
            into = window[plane, layer * block[0] :][
                : shape[0], max(top, 0) : top + shape[1], max(left, 0) : left + shape[2]
            ]
            if values is None:
                into[:] = layout.nodata
            else:
                into[:] = values[:, max(-top, 0) :, max(-left, 0) :][: len(into), : into.shape[1], : into.shape[2]]
    return window


def _block(content: Array, page: Any, index: int) -> bytes | None:
    """None where the writer left it out."""
    if index >= len(page.dataoffsets):
        raise InvalidInput("some of its pixel data is missing")
    offset, count = page.dataoffsets[index], page.databytecounts[index]
    if offset + count > len(content):
        raise InvalidInput("it is cut short")
    return content[offset : offset + count].tobytes() if offset and count else None
