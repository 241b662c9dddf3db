"""The maps of a scene's detections, as one GeoTIFF in the scene's grid."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from masklight.core.arrays import Size
from masklight.images.box import within
from masklight.scenes.grid import Grid, gdal
from masklight.scenes.sites import Explained

# Blocks without a map take no room. Zero is no-data, so that a GIS shows the scene through the layer.
LAYOUT = {
    "driver": "GTiff",
    "tiled": True,
    "sparse_ok": True,
    "compress": "deflate",
    "zlevel": 1,
    "bigtiff": "if_safer",
}
BAND = {"count": 1, "dtype": "float32", "nodata": 0}


@contextlib.contextmanager
def writing_geotiff(path: Path, size: Size, grid: Grid) -> Iterator[Callable[[Explained], None]]:
    """Where maps overlap, the stronger value stays."""
    place = {"crs": grid.crs} | ({"gcps": grid.gcps} if grid.gcps else {"transform": grid.transform})
    with (
        gdal() as rasterio,
        rasterio.open(path, "w+", height=size[0], width=size[1], **LAYOUT, **BAND, **place) as file,
    ):
        file.set_band_description(1, "saliency")

        def add(explained: Explained) -> None:
            if not (explained.explanation and (window := explained.result.window)):
                return
            inside = window.clipped(size)
            values = np.where(explained.missing, 0, explained.explanation.saliency[within(inside, window).slices])
            part = rasterio.windows.Window.from_slices(*inside.slices)
            earlier = file.read(1, window=part)
            file.write(np.where(np.abs(earlier) > np.abs(values), earlier, values), 1, window=part)

        yield add
