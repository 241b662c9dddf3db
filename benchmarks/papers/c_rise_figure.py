"""A figure like C-RISE's figure 7: a chip of each class under the six methods that the paper compares.

With another `--model` it is also figure 17. It prints the mean scores, as in table 6, and the share on the vehicle.
"""

import click

import masklight
from benchmarks.support import data
from benchmarks.support.inputs import inputs_of
from benchmarks.support.tables import interval, show
from masklight_api.figures import comparison_figure

METHODS = ["grad-cam", "grad-cam++", "xgrad-cam", "score-cam", "rise", "c-rise"]


@click.command(help=__doc__)
@data.model_option("mstar_alexnet")
@data.images_option
@click.option("--out", default=data.OUT / "c-rise-figure-7.png")
@data.regions_option
@click.option("--masks", default=2000)
@click.option("--only", "methods", multiple=True, type=click.Choice(METHODS), default=METHODS)
@click.option("--steps", default=100)
def main(model, images, out, regions, masks, methods, steps):
    model = masklight.load(model)
    rows = []
    for chip in data.stratified(images, sum(path.is_dir() for path in images.iterdir())):
        seen = inputs_of(model, chip).chip.placement.seen
        scored = model.compare(
            chip,
            window=seen,
            methods=methods,
            metrics=["insertion-deletion", "location"],
            seed=data.seed_of(chip),
            masks=masks,
            steps=steps,
            region=data.region_of(chip, regions),
            baselines=True,
        )
        rows.append(scored)
    data.OUT.mkdir(exist_ok=True)
    comparison_figure(rows, widest=1 + len(methods)).savefig(out, dpi=60)
    every = [{**row, **row[methods[0]].baselines} for row in rows]
    keys = ("insertion_auc", "deletion_auc", "overall", "proportion")
    table = [[name, *(interval([getattr(row[name], key) for row in every], 2) for key in keys)] for name in every[0]]
    show(f"{model.name}, {len(rows)} chips", ["map", *keys], table)
    print(f"saved {out}")


if __name__ == "__main__":
    main()
