"""Finds a scene's detections and explains each in its window. Only cuts of the scene reach the model."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from masklight.core.arrays import Size
from masklight.core.errors import InvalidInput
from masklight.images.box import checked_window, within
from masklight.images.formats.cut import CUTTING_LIMITS, pack_samples
from masklight.images.scene import Scene
from masklight.scenes.sites import Explained, SceneResult, Site, has_centre_in
from masklight.scenes.tiles import STRIDE, TILE
from masklight_api import Box, Detection, Explainer, MasklightError, ModelInfo

OF_PREDICT = ("input", "model_digest", "timeout", "request_id", "job")
MOST_TOGETHER, PIXELS_TOGETHER = 24, 2**23  # of the maps of one call


@dataclass(frozen=True)
class Survey:
    model: Explainer
    info: ModelInfo
    scene: Scene
    given_size: Size | None
    options: dict[str, Any]

    @property
    def detects(self) -> bool:
        return "detector" in self.info.contract

    @cached_property
    def chip_size(self) -> Size | None:
        """None if the model takes any."""
        size = self.given_size or self.info.contract.get("size")
        return (size[0], size[1]) if size else None

    @property
    def tile_size(self) -> Size:
        return self.chip_size or (TILE, TILE)

    def detect(self, tile: Box) -> list[Site]:
        """A tile that fails gives one site with the problem, and a tile without data gives none."""
        try:
            cut, missing = self._cut(tile)
            found = [] if missing.all() else self._detections(cut, tile)
        except MasklightError as error:
            return [Site(f"the tile at {tile}", None, problem=_about_the_image(error), window=tile)]
        return [Site("", each, window=tile) for each in found if has_centre_in(each.box, self.scene.size)]

    def with_window(self, site: Site) -> Site:
        if not site.detection or site.window:
            return site
        box = site.detection.box
        if min(box.size) <= 0 or not has_centre_in(box, self.scene.size):
            height, width = self.scene.size
            return replace(site, problem=f"it is empty, or lies outside the scene of {height} rows and {width} columns")
        if self.detects:
            return replace(site, window=self._tile_round(box))
        scales = self.info.contract.get("fit") in ("resize", "resize-crop", "letterbox") or not self.chip_size
        if scales and box.size != (1, 1) and not self.given_size:
            return replace(site, window=box)
        if not self.chip_size:
            raise InvalidInput("chip_size: the model takes any size, so say how large a chip round a centre is")
        return replace(site, window=_centred(box, self.chip_size))

    def groups(self, sites: list[Site]) -> Iterator[list[Site]]:
        """Those that one call can explain: a detector's, in one tile."""
        most = max(1, min(MOST_TOGETHER, PIXELS_TOGETHER // math.prod(self.tile_size))) if self.detects else 1
        for _, alike in itertools.groupby(sites, lambda site: (site.window, site.problem)):
            yield from map(list, itertools.batched(alike, most, strict=False))

    def explain(self, sites: list[Site]) -> list[Explained]:
        window = sites[0].window
        if sites[0].problem or not window:
            return [_failed(site, site.problem) for site in sites]
        try:
            cut, missing = self._cut(window)
            if self.detects:
                targets = [self._as_target(site, cut, window) for site in sites]
                explanations = self.model.explain(cut, window=window, targets=targets, **self.options)
            else:
                explanations = [self.model.explain(cut, window=window, **self.options)]
        except MasklightError as error:
            problem = _about_the_image(error)
            return [_failed(sites[0], problem)] if len(sites) == 1 else [self.explain([each])[0] for each in sites]
        results = []
        for site, each in zip(sites, explanations, strict=True):
            box = (each.detection or site.detection or Detection(window)).box
            figures = (each.label, each.score, each.stability, each.informative, list(each.warnings))
            results.append(
                Explained(SceneResult(site.name, box, window, *figures, None, site.properties), each, missing)
            )
        return results

    def _cut(self, window: Box) -> tuple[bytes, Any]:
        """With the pixels that have no data, of the window's part inside the scene."""
        inside = checked_window(window, self.scene.size).clipped(self.scene.size)
        samples = self.scene.part(inside, CUTTING_LIMITS)
        return pack_samples(samples, inside, self.scene), samples.empty_pixels()

    def _detections(self, cut: bytes, window: Box) -> list[Detection]:
        options = {key: self.options[key] for key in OF_PREDICT if key in self.options}
        return self.model.predict(cut, window=window, **options).detections

    def _tile_round(self, box: Box) -> Box:
        """On the grid of the scene's own tiles, and inside the scene where it fits."""
        size, centred = self.tile_size, _centred(box, self.tile_size)
        top, left = (
            max(0, min(start if self.chip_size else start // STRIDE * STRIDE, whole - (side if self.chip_size else 0)))
            for start, side, whole in zip((centred.row_start, centred.column_start), size, self.scene.size, strict=True)
        )
        tile = Box(top, top + size[0], left, left + size[1])
        return tile if self.chip_size else tile.clipped(self.scene.size)

    def _as_target(self, site: Site, cut: bytes, window: Box) -> Detection:
        """A centre stands for the strongest detection that covers it."""
        assert site.detection
        box = site.detection.box
        if box.size != (1, 1) or site.detection.xyxy:
            if within(box.clipped(self.scene.size), window).size != box.clipped(self.scene.size).size:
                raise InvalidInput(f"its box is larger than the detector's tile, {window}; raise the chip size")
            return site.detection
        for found in self._detections(cut, window):
            if min(within(box, found.box).size):
                return replace(found, label=label, class_index=None) if (label := site.detection.label) else found
        raise InvalidInput("the detector finds nothing there; to ask why, give a box and a label")


def _centred(box: Box, size: Size) -> Box:
    """As a central crop of the box would lie. Round one pixel, as `Box.around` does."""
    if box.size == (1, 1):
        return Box.around(box.row_start, box.column_start, size)
    top, left = (box.row_start + box.row_stop - size[0]) // 2, (box.column_start + box.column_stop - size[1]) // 2
    return Box(top, top + size[0], left, left + size[1])


def _about_the_image(error: MasklightError) -> str:
    """Any other error would meet every detection, so it ends the run."""
    if not error.reason.is_about_the_image:
        raise error
    return str(error)


def _failed(site: Site, problem: str) -> Explained:
    box = site.detection.box if site.detection else site.window
    return Explained(SceneResult(site.name, box, site.window, error=problem, properties=site.properties))
