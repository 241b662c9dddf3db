"""Does the default method explain the model, and not the image? Through the SDK, on models that should differ."""

import shutil
import tempfile
from pathlib import Path

import click
import numpy as np
import onnx

from benchmarks.support import data
from benchmarks.support.tables import interval, show
from benchmarks.support.timing import served
from tests import graphs
from tests.helpers import correlation

MODELS = ("mstar_alexnet", "mstar_gapnet", "mstar_clutter")


def measure(client, model, chip, region):
    seed = data.seed_of(chip)
    first = client.explain(model, chip, seed=seed, region=region)
    seen = first.seen
    crop = np.s_[seen.row_start : seen.row_stop, seen.column_start : seen.column_stop]
    others = (client.explain(name, chip, seed=seed + 1, target=first.target) for name in (model, f"shuffled_{model}"))
    # A model whose score never moves gets a flat map, which resembles nothing.
    alike = [correlation(first.saliency[crop], each.saliency[crop]) if each.saliency.any() else 0 for each in others]
    return 1 - first.evidence_share["clutter"], 1 - first.area_share["clutter"], *alike


@click.command(help=__doc__)
@data.images_option
@data.regions_option
@click.option("--chips", default=100)
def main(images, regions, chips):
    sample, rows = data.stratified(images, chips), []
    with tempfile.TemporaryDirectory() as folder:
        for name in MODELS:
            path = data.DATA / f"models/{name}.onnx"
            for copy, graph in ((name, onnx.load(path)), (f"shuffled_{name}", graphs.shuffled(onnx.load(path)))):
                onnx.save(graph, Path(folder, f"{copy}.onnx"))
                shutil.copy(path.with_suffix(".toml"), Path(folder, f"{copy}.toml"))
        with served(folder) as (_, client):
            for name in MODELS:
                figures = np.array([measure(client, name, chip, data.region_of(chip, regions)) for chip in sample])
                rows.append([name, *(interval(column, 2) for column in figures.T)])
    headers = ["evidence on target and shadow", "their area", "correlation with a rerun", "with shuffled weights"]
    show(f"auto, {len(sample)} chips", ["model", *headers], rows)


if __name__ == "__main__":
    main()
