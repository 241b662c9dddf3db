"""Every method and metric on small and large images, through the library, the SDK and a cold command.

One network with a pooled head serves all sizes, and the larger the image, the fewer masks it gets.
"""

import functools
import subprocess
import tempfile
from pathlib import Path
from typing import get_args

import click
import numpy as np
import onnx
from PIL import Image

import masklight
from benchmarks.support import data
from benchmarks.support.tables import show
from benchmarks.support.timing import bare_forwards, medians, served
from masklight.methods import METHODS
from masklight.metrics.options import MetricName
from tests import graphs
from tests.processes import MASKLIGHT

MASKS = {28: 2000, 100: 1000, 224: 400, 1024: 100}
METRICS = get_args(MetricName)
FEW_FORWARDS = 20  # below this, a ratio to the bare forwards says little


def calls(side, folder):
    """For each row of the table, the call and its options."""
    masks, window = MASKS[side], max(1, round(side / MASKS[side] ** 0.5))
    options = {name: {"masks": masks} if "masks" in each.options.model_fields else {} for name, each in METHODS.items()}
    options |= {name: {"iterations": masks // 10} for name in METHODS if "perturbation" in name}
    options["occlusion"] = {"patch": window, "stride": window}
    scoring = {"saliency": folder / "image.png", "target": 0, "region": folder / "region.png", "steps": masks // 2}
    rows = {method: ("explain", {"method": method, **given}) for method, given in options.items()}
    return rows | {metric: ("evaluate", scoring | {"metrics": metric}) for metric in METRICS}


def run_command(call, options, model, image):
    flags = {"method", "masks", "saliency", "target", "region", "steps"}
    words = [f"--{key}={value}" if key in flags else f"-o{key}={value}" for key, value in options.items()]
    words += ["--out", image.with_name("map.npy")] if call == "explain" else []
    subprocess.run([*MASKLIGHT, call, image, "--model", model, *words], check=True, capture_output=True)


def time_size(side, folder, client, names, rounds, commands):
    """A cell for each row of the table."""
    path, image = folder / f"{side}.onnx", folder / "image.png"
    picture = Image.open(data.photographs(2)[1]).convert("L").resize((side, side))
    picture.save(image)
    picture.point(lambda value: 255 * (value > 128)).save(folder / "region.png")
    model, pixels = masklight.load(path, device="cpu"), np.asarray(picture)
    bare = bare_forwards(path, pixels[None] / np.float32(255), (1, 2) if side > 500 else (4, 16, 64))
    tasks, cold, forwards = {"bare": functools.partial(bare, MASKS[side])}, {}, {}
    refused = {info.name for info in model.info().methods if info.unavailable}
    for name in (name for name in names if name not in refused):
        call, options = calls(side, folder)[name]
        tasks[name, "library"] = functools.partial(getattr(model, call), pixels, **options)
        tasks[name, "SDK"] = functools.partial(getattr(client, call), path.stem, pixels, **options)
        cold[name] = functools.partial(run_command, call, options, path, image)
        forwards[name] = tasks[name, "library"]().forwards
    seconds, cold_seconds = medians(tasks, rounds), medians(cold if commands else {}, rounds=1, warm=True)

    def cell(name):
        warm = [seconds[name, way] for way in ("library", "SDK")]
        text = ", ".join(f"{each / seconds['bare'] * MASKS[side] / forwards[name]:.1f}×" for each in warm)
        if forwards[name] < FEW_FORWARDS:
            text = f"{1000 * warm[0]:.0f}, {1000 * warm[1]:.0f} ms"
        return f"{text}; {cold_seconds[name]:.1f} s" if commands else text

    return [f"{1000 * seconds['bare']:.0f} ms", *("refused" if name in refused else cell(name) for name in names)]


@click.command(help=__doc__)
@data.model_option("mstar_gapnet")
@click.option("--only", "names", multiple=True, default=[*METHODS, *METRICS], help="A method or a metric.")
@click.option("--rounds", default=3)
@click.option("--commands/--no-commands", default=True)
def main(model, names, rounds, commands):
    with tempfile.TemporaryDirectory() as folder:
        for side in MASKS:
            graph = onnx.load(model)
            for dim in graph.graph.input[0].type.tensor_type.shape.dim[2:]:
                dim.dim_value = side
            graphs.save(graph, Path(folder, f"{side}.onnx"))
        with served(folder, "--device", "cpu") as (_, client):
            columns = [time_size(side, Path(folder), client, names, rounds, commands) for side in MASKS]
    rows = zip(["bare forwards", *names], *columns, strict=True)
    headers = ["", *(f"{side:,} px, {masks:,} masks" for side, masks in MASKS.items())]
    show("library, SDK: × their bare forwards or, if those are few, ms; then a whole cold command", headers, rows)


if __name__ == "__main__":
    main()
