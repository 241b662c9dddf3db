"""Where a scene's pixels lie on the Earth. It needs rasterio, unless the scene isn't placed at all."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from masklight.core.arrays import Floats
from masklight.core.errors import InvalidInput
from masklight.images.scene import Scene

LON_LAT = "OGC:CRS84"
GDAL_CACHE = 2**25  # bytes; by default it would take a twentieth of the machine's memory


@contextlib.contextmanager
def gdal() -> Iterator[Any]:
    """The module rasterio."""
    try:
        import rasterio
    except ImportError:
        raise InvalidInput("coordinates and GeoTIFF outputs need rasterio; install the extra [geo]") from None
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE), warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        yield rasterio


@dataclass(frozen=True)
class Grid:
    """Points are [count, 2], as x and y. In pixels those count from the outer corner of the first one."""

    crs: Any = None
    transform: Any = None
    gcps: list[Any] = field(default_factory=list)  # ground control points, in place of a transform
    approximate: bool = False

    @cached_property
    def on_earth(self) -> bool:
        return bool(self.crs and (self.transform or self.gcps) and (self.crs.is_geographic or self.crs.is_projected))

    @property
    def warnings(self) -> list[str]:
        if self.approximate:
            return ["its place on the Earth is approximate: a SICD scene is placed by its four corners"]
        return (
            [] if self.on_earth else ["the scene has no coordinate system, so the outputs have no place on the Earth"]
        )

    def to_lon_lat(self, pixels: Floats) -> Floats:
        placed = self._transformer.xy(pixels[:, 1], pixels[:, 0], offset="ul")
        return _reprojected(np.column_stack(placed), self.crs, LON_LAT)

    def to_pixels(self, points: Floats, crs: Any) -> Floats:
        """NaN for a point that has no place in the scene's coordinate system."""
        own = _reprojected(points, crs, self.crs)
        known, pixels = np.isfinite(own).all(axis=1), np.full(points.shape, np.nan)
        if known.any():
            pixels[known] = np.column_stack(self._transformer.rowcol(*own[known].T, op=np.positive)[::-1])
        return pixels

    @cached_property
    def _transformer(self) -> Any:
        from rasterio.transform import AffineTransformer, GCPTransformer

        # A thin-plate spline goes through every control point, which GDAL's default polynomial doesn't.
        return GCPTransformer(self.gcps, tps=True) if self.gcps else AffineTransformer(self.transform)


def grid_of(source: object, scene: Scene) -> Grid:
    with gdal() as rasterio:
        if scene.corners:
            bottom, right = (side - 0.5 for side in scene.size)
            pixels = ((0.5, 0.5), (0.5, right), (bottom, right), (bottom, 0.5))
            point = rasterio.control.GroundControlPoint
            gcps = [point(*pixel, *place) for pixel, place in zip(pixels, scene.corners, strict=True)]
            return Grid(rasterio.CRS.from_epsg(4326), gcps=gcps, approximate=True)
        if not isinstance(source, bytes | str | os.PathLike):
            return Grid()
        try:
            with (
                rasterio.MemoryFile(source) if isinstance(source, bytes) else contextlib.nullcontext() as memory,
                rasterio.open(memory.name if memory else Path(os.fsdecode(source)).absolute(), driver="GTiff") as file,
            ):
                gcps, crs = file.gcps
                grid = Grid(crs, gcps=gcps) if gcps else Grid(file.crs)
                grid = grid if file.transform.is_identity else Grid(file.crs, file.transform)
                is_same_image = file.shape == scene.size and not scene.reoriented
        except rasterio.RasterioIOError:  # it is no TIFF
            return Grid()
    if (grid.transform or grid.gcps) and not is_same_image:
        raise InvalidInput(
            "image: a GIS would ignore its Orientation tag, or show another of its pages; "
            "save it again with gdal_translate"
        )
    return grid


def _reprojected(points: Floats, source: Any, target: Any) -> Floats:
    from rasterio._err import CPLE_BaseError
    from rasterio.warp import transform

    try:
        return np.column_stack(transform(source, target, *points.T))
    except CPLE_BaseError:  # one such point fails them all
        if len(points) == 1:
            return np.full((1, 2), np.nan)
        return np.vstack([_reprojected(half, source, target) for half in np.array_split(points, 2)])
