"""Twenty detections in a large GeoTIFF, beside the same chips cut beforehand. Each run is a process of its own."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import rasterio
from PIL import Image

from benchmarks.support import data
from benchmarks.support.tables import show
from masklight import Box

COUNT, CHIP, BAND = 20, 100, 512
GRID = rasterio.Affine.translation(500_000, 4_000_000) @ rasterio.Affine.rotation(20) @ rasterio.Affine.scale(0.2, -0.2)
LAYOUTS = {
    "tiled": {"tiled": True, "compress": "deflate", "zlevel": 1},
    "striped": {"compress": "deflate", "zlevel": 1},
}
# Each prints the seconds of the work alone, once the model is loaded, and the process's peak memory.
PROGRAM = """import sys, time, pathlib, numpy, masklight
model, folder = masklight.load(sys.argv[1], device="cpu"), pathlib.Path(sys.argv[2])
started = time.perf_counter()
{}
print(time.perf_counter() - started, int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) / 1024)"""
OF_CHIPS = """for number, each in enumerate(model.explain_many(sorted(folder.glob("*.png")))):
    numpy.save(folder / f"{number}.npy", each.saliency)"""
OF_A_SCENE = """out = [folder / "maps.tif", folder / "found.geojson"]
results = masklight.explain_scene(model, folder / "scene.tif", folder / "found.csv", out=out)
assert not any(each.error for each in results)"""


def save_scene(folder, side, layout, chips):
    """Speckle, of which only the rows round the vehicles are written, so that a scene of any size is quick to make."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    centres = np.column_stack(
        [(np.arange(COUNT) * (side // BAND // COUNT) + 0.5) * BAND, rng.integers(CHIP, side - CHIP, COUNT)]
    )
    speckle = rng.rayleigh(25, (BAND, side)).clip(0, 255).astype(np.uint8)
    profile = {"height": side, "width": side, "count": 1, "dtype": "uint8", "crs": "EPSG:32633", "transform": GRID}
    with rasterio.open(folder / "scene.tif", "w", **profile, **LAYOUTS[layout], bigtiff="yes") as file:
        for (row, column), chip in zip(centres.astype(int), chips, strict=True):
            band = speckle.copy()
            band[Box.around(BAND // 2, column, CHIP).slices] = chip
            file.write(band, 1, window=((row - BAND // 2, row + BAND // 2), (0, side)))
    np.savetxt(folder / "found.csv", centres, "%d", ",", header="row,column", comments="")
    return folder


def run(work, model, folder):
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM.format(work), model, folder], text=True)
    return [time.perf_counter() - started, *map(float, printed.split())]


@click.command(help=__doc__)
@data.model_option("mstar_alexnet")
@data.images_option
@click.option("--side", default=20_000)
@click.option("--rounds", default=5)
def main(model, images, side, rounds):
    pictures = [np.asarray(Image.open(path)) for path in data.stratified(images, COUNT)]
    chips = [each[Box.around(len(each) // 2, each.shape[1] // 2, CHIP).slices] for each in pictures]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, chip in enumerate(chips):
            Image.fromarray(chip).save(folder / f"{number}.png")
        runs = {"chips cut beforehand": (OF_CHIPS, folder)}
        for layout in LAYOUTS:
            for each in (side, round(side * 10**0.5)):
                runs[f"{layout}, {each:,} px"] = OF_A_SCENE, save_scene(folder / f"{layout}{each}", each, layout, chips)
        figures = np.median([[run(work, model, place) for work, place in runs.values()] for _ in range(rounds)], axis=0)
    rows = [
        [
            name,
            f"{whole:.2f}",
            f"{whole / figures[0, 0]:.2f}",
            f"{work:.2f}",
            f"{work / figures[0, 1]:.2f}",
            f"{peak:.0f}",
        ]
        for name, (whole, work, peak) in zip(runs, figures, strict=True)
    ]
    show(model.stem, ["", "whole process, s", "× chips", "after loading, s", "× chips", "peak MB"], rows)


if __name__ == "__main__":
    main()
