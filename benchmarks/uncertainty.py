"""Do the error bars hold? Each method runs under many seeds, beside one long run. Then the time budgets."""

import functools
import itertools
import time

import click
import numpy as np

from benchmarks.support import data
from benchmarks.support.tables import show
from benchmarks.support.timing import served
from tests.helpers import correlation

MASKS = {"auto": 216, "rise": 500, "c-rise": 500, "mfpp": 500, "lime": 500}
LONG_RUN = 20  # times as many masks
Z = 1.96


def measure(client, model, chip, method, seeds):
    seen = client.explain(model, chip, masks=2).seen
    explain = functools.partial(client.explain, model, chip, window=seen, method=method, standard_error=True)
    runs = [explain(masks=MASKS[method], seed=seed) for seed in range(seeds)]
    long_run = explain(masks=LONG_RUN * MASKS[method], seed=seeds).saliency
    return [
        np.mean([abs(run.saliency - long_run) <= Z * run.standard_error for run in runs]),
        np.mean([run.stability for run in runs]),
        np.mean([correlation(one.saliency, other.saliency) for one, other in itertools.combinations(runs, 2)]),
    ]


@click.group(help=__doc__)
def main():
    pass


@main.command()
@data.model_option("mstar_gapnet")
@data.images_option
@click.option("--method", "methods", multiple=True, default=list(MASKS))
@click.option("--chips", default=10)
@click.option("--seeds", default=30)
def intervals(model, images, methods, chips, seeds):
    """How often the 95% intervals cover the long-run map, and how well stability foretells a rerun."""
    sample, rows = data.stratified(images, chips), []
    with served(model.parent) as (_, client):
        for method in methods:
            figures = np.array([measure(client, model.stem, chip, method, seeds) for chip in sample])
            worst = np.abs(figures[:, 1] - figures[:, 2]).max()
            rows.append([method, MASKS[method], *(f"{value:.3f}" for value in (*figures.mean(axis=0), worst))])
    headers = ["coverage", "stability", "rerun correlation", "worst chip's gap"]
    show(f"{model.stem}, {chips} chips, {seeds} seeds", ["method", "masks", *headers], rows)


@main.command()
@data.model_option("mstar_alexnet")
@data.images_option
@click.option("--method", "methods", multiple=True, default=["auto", "rise", "c-rise", "mfpp"])
@click.option("--seconds", default=0.1)
@click.option("--calls", default=100)
def budgets(model, images, methods, seconds, calls):
    """How long calls with a time budget take through the SDK, as a share of it."""
    rows = []
    with served(model.parent) as (_, client):
        for method in methods:
            shares, masks = [], []
            for chip in data.stratified(images, calls):
                started = time.perf_counter()
                masks.append(client.explain(model.stem, chip, method=method, time_budget=seconds).options["masks"])
                shares.append((time.perf_counter() - started) / seconds)
            spread = (f"{share:.2f}" for share in np.percentile(shares, [0, 50, 100]))
            rows.append([method, f"{np.median(masks):.0f}", *spread, sum(share > 1.1 for share in shares)])
    headers = ["method", "median masks", "least", "median", "most", "calls over 1.1"]
    show(f"{model.stem}, {calls} calls with a budget of {seconds} s", headers, rows)


if __name__ == "__main__":
    main()
