"""A user's file of detections, placed in the scene's pixels."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from masklight.core.arrays import Floats, Size
from masklight.core.errors import InvalidInput
from masklight.scenes.csv_marks import read_csv
from masklight.scenes.geojson_marks import read_geojson
from masklight.scenes.grid import Grid, gdal
from masklight.scenes.marks import Mark, Marks
from masklight.scenes.sites import Site, box_round, has_centre_in
from masklight_api import Detection

# Only names of authorities, as GDAL would take anything else for a file or an address to read.
CRS_NAME = re.compile(
    r"(?:urn:ogc:def:crs:|https?://www\.opengis\.net/def/crs/)?([A-Z]+)[:/](?:[\d.]*[:/])?(\w+)", re.IGNORECASE
)


def read_sites(path: Path, size: Size, grid: Callable[[], Grid], crs: str | None) -> list[Site]:
    """`crs` is that of the file's coordinates, if the file doesn't say."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        is_json = path.suffix.lower().endswith("json") or text.lstrip().startswith(("{", "["))
        marks = (read_geojson if is_json else read_csv)(text, crs)
        located = [mark.points for mark in marks.all if mark.points is not None]
        pixels = iter(located if marks.crs is None or not located else _in_pixels(located, marks, grid(), size))
    except OSError as failure:
        raise InvalidInput(f"detections: can't read {path}: {failure.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidInput(f'detections: {path} isn\'t UTF-8 text; save it as "CSV UTF-8" or as GeoJSON') from None
    except (ValueError, csv.Error, RecursionError) as failure:
        raise InvalidInput(f"detections: {path}: {failure}") from None
    return [_site(mark, None if mark.points is None else next(pixels)) for mark in marks.all]


def _site(mark: Mark, pixels: Floats | None) -> Site:
    if pixels is None:
        return Site(mark.name, None, mark.properties, mark.problem)
    label = next((value for key, value in mark.properties.items() if key.lower() in ("label", "class")), None)
    return Site(mark.name, Detection(box_round(pixels), None if label in (None, "") else str(label)), mark.properties)


def _in_pixels(shapes: list[Floats], marks: Marks, grid: Grid, size: Size) -> list[Floats]:
    if not grid.on_earth or grid.approximate:
        lack = "only its corners are placed" if grid.approximate else "it has no coordinate system"
        raise ValueError(f"its places are on the Earth, but of the scene {lack}; give a CSV with row,column")
    points, ends = np.vstack(shapes), np.cumsum([len(shape) for shape in shapes])[:-1]

    def placed(points: Floats, crs: Any) -> list[Floats] | None:
        """None if all lie outside the scene."""
        pixels = np.split(grid.to_pixels(points, crs), ends)
        return pixels if any(has_centre_in(box_round(each), size) for each in pixels) else None

    with gdal() as rasterio:
        if not (name := CRS_NAME.fullmatch(str(marks.crs).strip())):
            raise ValueError(f"the coordinate system {marks.crs!r:.60} isn't a name such as EPSG:32633")
        crs = rasterio.CRS.from_authority(name[1].upper(), name[2])
        # Such numbers can't be degrees, and that they fall in the scene shows whose they are.
        are_projected = marks.crs_is_default and np.abs(points).max() > 360
        if pixels := placed(points, grid.crs if are_projected else crs):
            return pixels
        cause = "x and y, or longitude and latitude, are swapped" if placed(points[:, ::-1], crs) else None
    raise ValueError(f"none of its places lies in the scene; {cause or 'give their coordinate system with --crs'}")
