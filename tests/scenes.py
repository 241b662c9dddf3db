"""A simulated scene as a GeoTIFF in any grid, and what GDAL reads of the outputs."""

import json

import numpy as np
import rasterio
from rasterio import Affine
from rasterio.warp import transform

from masklight_cli.demo.simulator import simulate_scene

PIXELS, VEHICLES = simulate_scene(320, 4, np.random.default_rng(3))
CENTRES = [each.box.centre for each in VEHICLES]
UTM = "EPSG:32633"
NORTH_UP = Affine(0.3, 0, 500_000, 0, -0.3, 4_000_000)
ROTATED = Affine.translation(500_000, 4_000_000) @ Affine.rotation(33) @ Affine.scale(0.3, -0.25)


def save_scene(path, pixels=PIXELS, **profile):
    shape = {"height": len(pixels), "width": pixels.shape[1], "count": 1, "dtype": pixels.dtype}
    with rasterio.open(path, "w", **shape, **{"crs": UTM, "transform": ROTATED, "tiled": True} | profile) as file:
        file.write(pixels, 1)
    return path


def on_earth(row, column, crs="OGC:CRS84", grid=ROTATED):
    """From the outer corner of the first pixel."""
    x, y = grid @ (column, row)
    return [values[0] for values in transform(UTM, crs, [x], [y])]


def features(path):
    return json.loads(path.read_text(encoding="utf-8"))["features"]
