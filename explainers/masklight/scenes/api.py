"""`explain_scene`: from a scene and its detections to files for a GIS."""

import contextlib
import functools
import itertools
import operator
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from masklight.core.errors import InvalidInput
from masklight.images.box import checked_window, whole
from masklight.images.formats import Source, open_scene
from masklight.images.formats.cut import CUTTING_LIMITS
from masklight.objectives.classes import classes_named
from masklight.scenes.detections import read_sites
from masklight.scenes.geojson import writing_geojson
from masklight.scenes.geotiff import writing_geotiff
from masklight.scenes.grid import Grid, grid_of
from masklight.scenes.sheet import writing_sheet
from masklight.scenes.sites import SceneResult, Site, listed_sites
from masklight.scenes.survey import Survey
from masklight.scenes.tiles import merged, tiles_over
from masklight_api import Box, Detection, Explainer
from masklight_api.explainer import with_progress_bar
from masklight_api.options import ExplainKeywords, Target
from masklight_api.parallel import ordered_map

File = str | os.PathLike[str]
WRITERS = {".tif": writing_geotiff, ".tiff": writing_geotiff, ".geojson": writing_geojson, ".png": writing_sheet}
OF_ONE_CHIP = ("region", "segments", "standard_error", "progress")


def explain_scene(
    model: Explainer,
    scene: Source,
    detections: File | Iterable[Any] | None = None,
    *,
    out: File | Sequence[File] = (),
    target: Target | None = None,
    chip_size: int | tuple[int, int] | None = None,
    crs: str | None = None,
    concurrency: int = 4,
    progress_bar: bool | None = None,
    **options: Unpack[ExplainKeywords],
) -> list[SceneResult]:
    """Explain each of the `detections`, or else all that a detector finds. One that fails has its `error`.

    `out` names a GeoTIFF of the maps, a GeoJSON of the detections or a contact sheet (.png). None is written unless the
    run ends. `crs` is that of a file's x and y.
    """
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None and value is not False}
    if unfit := [key for key in OF_ONE_CHIP if key in given]:
        raise InvalidInput(f"{unfit[0]}: it applies to one chip, not to a scene's detections")
    paths = _checked_outputs([out] if isinstance(out, str | os.PathLike) else out, scene, detections)
    opened, info, window = open_scene(scene, CUTTING_LIMITS), model.info(), given.pop("window", None)
    if window is not None and detections is not None:
        raise InvalidInput("window: give detections or a window to search, not both")
    grid = functools.cache(lambda: grid_of(scene, opened))

    with contextlib.ExitStack() as stack:
        keywords = {key: value for key, value in options.items() if key != "window"}
        keywords = stack.enter_context(model.stopped_on_leaving()) | {"model_digest": info.digest} | keywords
        survey = Survey(model, info, opened, _checked_size(chip_size), keywords)
        placed = grid() if any(path.suffix.lower() != ".png" for path in paths) else None
        scratch = [stack.enter_context(_replacing(path)) for path in paths]
        writers = [
            stack.enter_context(WRITERS[each.suffix.lower()](each, opened.size, placed or Grid())) for each in scratch
        ]
        area = whole(opened.size) if window is None else checked_window(window, opened.size)
        if isinstance(detections, str | os.PathLike):
            sites = read_sites(Path(detections), opened.size, grid, crs)
        elif detections is not None:
            sites = listed_sites(detections)
        elif survey.detects:
            sites = _detected(survey, area.clipped(opened.size), concurrency, progress_bar)
        elif window is not None:
            sites = [Site("the window", Detection(area), window=area)]
        else:
            raise InvalidInput("detections: a classifier finds nothing itself; give a file of them, or a window")
        if target is not None and survey.detects:
            sites = _of_class(sites, target, info.labels)
        elif target is not None:
            survey = replace(survey, options=keywords | {"target": target})

        groups = survey.groups([survey.with_window(site) for site in sites])
        explained = itertools.chain.from_iterable(ordered_map(survey.explain, groups, concurrency))
        results = []
        for each in with_progress_bar(explained, len(sites), progress_bar, "detections"):
            each.result.warnings.extend(placed.warnings if placed else ())
            results.append(each.result)
            for write in writers:
                write(each)
        if results and all(each.error for each in results):
            raise InvalidInput(f"no detection could be explained; {results[0].name}: {results[0].error}")
        return results


def _detected(survey: Survey, area: Box, concurrency: int, progress_bar: bool | None) -> list[Site]:
    tiles = tiles_over(area, survey.tile_size, fixed=survey.chip_size is not None)
    by_tile = with_progress_bar(ordered_map(survey.detect, tiles, concurrency), len(tiles), progress_bar, "tiles")
    sites = list(itertools.chain.from_iterable(by_tile))
    found = enumerate(merged(sites, area, survey.tile_size), 1)
    return [*(replace(site, name=f"detection {number}") for number, site in found), *(s for s in sites if s.problem)]


def _of_class(sites: list[Site], target: Any, labels: list[str]) -> list[Site]:
    """With a detector, a target picks among the detections."""
    wanted = {labels[index] for index in classes_named(target, labels)}
    return [site for site in sites if not site.detection or site.detection.label in (None, *wanted)]


def _checked_size(size: Any) -> tuple[int, int] | None:
    if size is None:
        return None
    with contextlib.suppress(TypeError, ValueError):
        height, width = map(operator.index, size if isinstance(size, tuple | list) else (size, size))
        if min(height, width) > 0:
            return height, width
    raise InvalidInput(f"chip_size: give a side in pixels, or a height and a width, not {size!r:.60}")


def _checked_outputs(out: Iterable[File], *inputs: object) -> list[Path]:
    paths = list(dict.fromkeys(Path(each).absolute() for each in out))
    files = [Path(each) for each in inputs if isinstance(each, str | os.PathLike) and Path(each).exists()]
    for path in paths:
        if path.suffix.lower() not in WRITERS:
            raise InvalidInput(f"out: for a scene, {path.name} must end in .tif, .geojson or .png")
        if path.exists() and any(map(path.samefile, files)):
            raise InvalidInput(f"out: {path.name} is an input, and would be overwritten")
    return paths


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".masklight-") as folder:
        yield Path(folder, path.name)
        # A GIS keeps statistics and overviews beside a raster, and would show those of the old one.
        for suffix in (".aux.xml", ".ovr"):
            path.with_name(path.name + suffix).unlink(missing_ok=True)
        for written in Path(folder).iterdir():
            written.replace(path.with_name(written.name))
