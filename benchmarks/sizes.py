"""Each method and Evaluate on small and large images, through the library, the SDK and the command.

One network with a pooled head serves all sizes, and the larger the image, the fewer masks it gets.
"""

import functools
import subprocess
import tempfile
from pathlib import Path

import click
import numpy as np
import onnx
from PIL import Image

import masklight
from benchmarks.support import data
from benchmarks.support.tables import show
from benchmarks.support.timing import bare_forwards, medians, served
from tests import graphs
from tests.helpers import MASKLIGHT

MASKS = {28: 2000, 100: 1000, 224: 400, 1024: 24}
METHODS = ("auto", "rise", "c-rise", "mfpp", "lime", "occlusion")


def time_size(side, folder, client, rounds):
    """A cell for each row of the table."""
    path, masks = folder / f"{side}.onnx", MASKS[side]
    image = np.asarray(Image.open(data.photographs(1)[0]).convert("L").resize((side, side)))
    Image.fromarray(image).save(folder / "image.png")
    model, window = masklight.load(path, device="cpu"), max(1, round(side / masks**0.5))
    options = {method: {"method": method, "masks": masks} for method in METHODS}
    options["occlusion"] = {"method": "occlusion", "patch": window, "stride": window}
    options["evaluate"] = {"saliency": image, "target": 0, "steps": masks // 2, "region": image > 128}
    bare = bare_forwards(path, image[None].astype(np.float32) / 255, (1, 2) if side > 500 else (4, 16, 64))
    tasks, forwards = {"bare": functools.partial(bare, masks)}, {}
    for name, given in options.items():
        call = "evaluate" if name == "evaluate" else "explain"
        tasks[name, "library"] = functools.partial(getattr(model, call), image, **given)
        tasks[name, "SDK"] = functools.partial(getattr(client, call), path.stem, image, **given)
        forwards[name] = tasks[name, "library"]().forwards
    line = [
        *MASKLIGHT,
        "explain",
        folder / "image.png",
        "--model",
        path,
        "--masks",
        str(masks),
        "--out",
        folder / "map.npy",
    ]
    tasks["command"] = functools.partial(subprocess.run, line, check=True, capture_output=True)

    seconds = medians(tasks, rounds)
    a_forward = seconds["bare"] / masks
    ratios = [
        ", ".join(f"{seconds[name, way] / a_forward / forwards[name]:.2f}" for way in ("library", "SDK"))
        for name in options
    ]
    return [f"{1000 * seconds['bare']:.0f}", *ratios, f"{seconds['command'] - seconds['auto', 'library']:.1f}"]


@click.command(help=__doc__)
@data.model_option("mstar_gapnet")
@click.option("--rounds", default=3)
def main(model, rounds):
    with tempfile.TemporaryDirectory() as folder:
        for side in MASKS:
            graph = onnx.load(model)
            for dim in graph.graph.input[0].type.tensor_type.shape.dim[2:]:
                dim.dim_value = side
            graphs.save(graph, Path(folder, f"{side}.onnx"))
        with served(folder, "--device", "cpu") as (_, client):
            columns = [time_size(side, Path(folder), client, rounds) for side in MASKS]
    rows = zip(["bare forwards, ms", *METHODS, "evaluate", "a cold command adds, s"], *columns, strict=True)
    show("× bare forwards: library, SDK", ["", *(f"{side} px, {MASKS[side]} masks" for side in MASKS)], rows)


if __name__ == "__main__":
    main()
