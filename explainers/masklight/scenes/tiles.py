"""Runs a detector over a scene in overlapping tiles, and keeps each object once."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from masklight.core.arrays import Size
from masklight.images.box import within
from masklight.scenes.sites import Site
from masklight_api import Box

TILE = 512  # pixels, for a detector that takes any size
OVERLAP = 0.25  # of a tile; an object that is no larger lies whole in some tile
STRIDE = 32  # tiles start on the network's own grid
NEAR_THE_EDGE = 2  # pixels; a box that ends there may go on in the next tile
SAME_OBJECT = 0.5


def tiles_over(area: Box, size: Size, *, fixed: bool) -> list[Box]:
    """At the far edges a tile is moved back if its size is `fixed`, and else cut short."""

    def spans(start: int, stop: int, side: int) -> Iterator[tuple[int, int]]:
        step = int(side * (1 - OVERLAP))
        step = step // STRIDE * STRIDE or max(1, step)
        for first in range(start, max(start + 1, stop - side + step), step):
            first = max(start, min(first, stop - side)) if fixed else first
            yield first, first + side if fixed else min(first + side, stop)

    rows, columns = spans(area.row_start, area.row_stop, size[0]), spans(area.column_start, area.column_stop, size[1])
    return [Box(*row, *column) for row, column in itertools.product(rows, columns)]


def merged(sites: Iterable[Site], area: Box, size: Size) -> list[Site]:
    """Of an object that several tiles saw, the one that saw the most round it stays. In the order of the tiles."""
    found = [(site.detection.box, site.window, site) for site in sites if site.detection and site.window]
    clearances = [_clearance(box, tile, area) for box, tile, _ in found]
    kept: defaultdict[tuple[int, int], list[int]] = defaultdict(list)  # by place, so that few are compared
    for index in sorted(range(len(found)), key=lambda index: -clearances[index]):
        box, tile, _ = found[index]
        row, column = box.row_start // size[0], box.column_start // size[1]
        cells = itertools.product(range(row - 1, row + 2), range(column - 1, column + 2))
        rivals = (found[other][0] for cell in cells for other in kept[cell] if found[other][1] != tile)
        if not any(_is_same(box, rival, is_cut=clearances[index] <= NEAR_THE_EDGE) for rival in rivals):
            kept[row, column].append(index)
    return [found[index][2] for index in sorted(itertools.chain.from_iterable(kept.values()))]


def _clearance(box: Box, tile: Box, area: Box) -> float:
    """From the nearest of the tile's edges that the scene goes on beyond."""
    gaps = (
        (box.row_start - tile.row_start, tile.row_start > area.row_start),
        (tile.row_stop - box.row_stop, tile.row_stop < area.row_stop),
        (box.column_start - tile.column_start, tile.column_start > area.column_start),
        (tile.column_stop - box.column_stop, tile.column_stop < area.column_stop),
    )
    return min((gap for gap, is_inner in gaps if is_inner), default=math.inf)


def _is_same(box: Box, rival: Box, *, is_cut: bool) -> bool:
    shared, own = math.prod(within(box, rival).size), math.prod(box.size)
    return shared > SAME_OBJECT * (own if is_cut else own + math.prod(rival.size) - shared)
