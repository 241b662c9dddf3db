"""Do stability and the error bars hold, at every count of masks? And the time budgets?"""

import functools
import time

import click
import numpy as np

import masklight
from benchmarks.support import data
from benchmarks.support.tables import show
from benchmarks.support.timing import served

METHODS = ("auto", "rise", "c-rise", "mfpp", "lime")
MASKS = (4, 16, 32, 64, 216, 2000)
MODELS = ("mstar_alexnet", "mstar_gapnet", "mstar_clutter")
LONG_RUN = 20_000
Z = 1.96

method_option = click.option("--method", "methods", multiple=True, default=METHODS)
fill_option = click.option("--fill", help="By default each method's own.")


def explainer(model, chip, **options):
    """Of the part that the model sees, with seeds of the chip's own."""
    explain = functools.partial(model.explain, chip, window=model.explain(chip, masks=1).seen, **options)
    return lambda masks, seed: explain(masks=masks, seed=data.seed_of(chip) + seed)


def claimed_and_measured(explain, masks, seeds):
    runs = [explain(masks, seed) for seed in range(seeds)]
    with np.errstate(invalid="ignore"):  # a flat map correlates with nothing
        correlations = np.nan_to_num(np.corrcoef([run.saliency.ravel() for run in runs]))
    return np.mean([run.stability for run in runs]), correlations[np.triu_indices(seeds, 1)].mean()


def coverage(run, long_run):
    """The long run's own error is allowed for."""
    return np.mean(abs(run.saliency - long_run.saliency) <= Z * np.hypot(run.standard_error, long_run.standard_error))


@click.group(help=__doc__)
def main():
    pass


@main.command()
@data.path_option("--models", data.DATA / "models", "The models' folder.")
@click.option("--model", "names", multiple=True, default=MODELS)
@data.images_option
@method_option
@fill_option
@click.option("--chips", default=50)
def stability(models, names, images, methods, fill, chips):
    """Mean stability beside the measured correlation of reruns: of 4 seeds, or of 2 at the most masks."""
    sample, rows, worst = data.stratified(images, chips), [], -1
    for name in names:
        model = masklight.load(models / f"{name}.onnx")
        for method in methods:
            explainers = [explainer(model, chip, method=method, fill=fill) for chip in sample]
            means = [
                np.mean([claimed_and_measured(each, masks, 2 if masks == MASKS[-1] else 4) for each in explainers], 0)
                for masks in MASKS
            ]
            worst = max(worst, *(claimed - measured for claimed, measured in means))
            rows.append([name, method, *(f"{claimed:.2f}, {measured:z.2f}" for claimed, measured in means)])
    title = f"Stability and rerun correlation on {chips} chips; the first is at most {worst:.3f} above the second"
    show(title, ["model", "method", *(f"{masks:,} masks" for masks in MASKS)], rows)


@main.command()
@data.model_option("mstar_gapnet")
@data.images_option
@method_option
@fill_option
@click.option("--chips", default=10)
@click.option("--seeds", default=3)
def intervals(model, images, methods, fill, chips, seeds):
    """The share of pixels whose 95% interval holds the value of a long run."""
    loaded, rows = masklight.load(model), []
    for method in methods:
        covered = []
        for chip in data.stratified(images, chips):
            explain = explainer(loaded, chip, method=method, fill=fill, standard_error=True)
            long_run = explain(LONG_RUN, seeds)
            runs = [[explain(masks, seed) for masks in MASKS[1:]] for seed in range(seeds)]
            covered += [[coverage(run, long_run) for run in row] for row in runs]
        rows.append([method, *(f"{share:.1%}" for share in np.mean(covered, axis=0))])
    show(f"{model.stem}, {chips} chips, {seeds} seeds", ["method", *(f"{masks:,} masks" for masks in MASKS[1:])], rows)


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
