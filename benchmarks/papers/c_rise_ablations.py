"""C-RISE's ablations: the number of clusters (its table 7) or of masks (its figure 15)."""

import functools

import click

import masklight
from benchmarks.support import data
from benchmarks.support.records import collect
from benchmarks.support.shared_forwards import SharedForwards
from benchmarks.support.tables import interval, show

SWEEPS = {"masks": (4000, 2000, 1000, 500, 200), "clusters": (2, 4, 8, 16, 32)}
ESTIMATORS = ("paper", "centred")


def measure(model, chip):
    seed = data.seed_of(chip)
    shared = SharedForwards(model, chip)

    @functools.cache
    def overall(estimator, masks, clusters):
        saliency = shared.saliency("c-rise", estimator=estimator, masks=masks, clusters=clusters, seed=seed)
        return shared.overall(saliency, seed)

    return {
        "masks": {name: [overall(name, masks, 4) for masks in SWEEPS["masks"]] for name in ESTIMATORS},
        "clusters": {name: [overall(name, 2000, clusters) for clusters in SWEEPS["clusters"]] for name in ESTIMATORS},
    }


@click.command(help=__doc__)
@click.argument("option", type=click.Choice(list(SWEEPS)))
@data.model_option("mstar_alexnet")
@data.images_option
@click.option("--chips", default=100)
def main(option, model, images, chips):
    model = masklight.load(model)
    records = collect(
        "c-rise-ablations", model, SWEEPS, data.stratified(images, chips), lambda chip: measure(model, chip)
    )
    values = SWEEPS[option]
    default = values.index({"masks": 2000, "clusters": 4}[option])
    rows = []
    for name in ESTIMATORS:
        scores = [record[option][name] for record in records]
        rows.append([name, *(interval([chip[index] for chip in scores], 2) for index in range(len(values)))])
        changes = ([chip[index] - chip[default] for chip in scores] for index in range(len(values)))
        rows.append([f"{name}, less its default", *(interval(change, 2) for change in changes)])
    show(f"Overall score by {option}: {model.name}, {len(records)} chips", ["estimator", *map(str, values)], rows)


if __name__ == "__main__":
    main()
