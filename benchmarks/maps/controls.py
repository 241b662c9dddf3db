"""Does the default method explain the model, and not the image? On models that should differ."""

import tempfile
from pathlib import Path

import numpy as np
import onnx

import masklight
from benchmarks.support import data
from benchmarks.support.tables import interval, show
from tests import graphs
from tests.helpers import correlation

MODELS = ("mstar_alexnet", "mstar_gapnet", "mstar_clutter")


def with_shuffled_weights(name):
    """The model, and a copy whose weights lie at random places."""
    path = data.DATA / f"models/{name}.onnx"
    with tempfile.TemporaryDirectory() as folder:
        copy = graphs.save(graphs.shuffled(onnx.load(path)), Path(folder, path.name), 'fit = "center-crop"')
        return masklight.load(path), masklight.load(copy)


def measure(model, shuffled, chip):
    seed = data.seed_of(chip)
    first = model.explain(chip, seed=seed, region=data.region_of(chip, data.DATA / "mstar/test_regions"))
    seen = first.seen.slices
    others = (each.explain(chip, seed=seed + 1, target=first.target).saliency for each in (model, shuffled))
    # A model whose score never moves gets a flat map, which resembles nothing.
    alike = [correlation(first.saliency[seen], each[seen]) if each.any() else 0 for each in others]
    return 1 - first.evidence_share["clutter"], 1 - first.area_share["clutter"], *alike


def show_table(count):
    sample, rows = data.stratified(data.DATA / "mstar/test", count), []
    for name in MODELS:
        model, shuffled = with_shuffled_weights(name)
        figures = np.array([measure(model, shuffled, chip) for chip in sample])
        rows.append([name, *(interval(column, 2) for column in figures.T)])
    headers = ["evidence on target and shadow", "their area", "correlation with a rerun", "with shuffled weights"]
    show(f"auto, {len(sample)} chips", ["model", *headers], rows)
