"""Does each method's overall score beat a random smooth map's on the same chips?"""

import click
import numpy as np

import masklight
from benchmarks.papers import c_rise_tables
from benchmarks.support import data
from benchmarks.support.records import collect
from benchmarks.support.shared_forwards import SharedForwards
from benchmarks.support.tables import interval, show

FRAGMENT_METHODS = {"fast-mfpp": {"method": "fast-mfpp"}, "mfpp, 2,000 masks": {"method": "mfpp", "masks": 2000}}


def measure(model, chip):
    seed = data.seed_of(chip)
    shared = SharedForwards(model, chip)
    return {
        name: shared.overall(shared.saliency(**options, seed=seed), seed) for name, options in FRAGMENT_METHODS.items()
    }


@click.command(help=__doc__)
@data.model_option("mstar_alexnet")
@data.images_option
@data.regions_option
@click.option("--chips", default=200)
def main(model, images, regions, chips):
    model = masklight.load(model)
    sample = data.stratified(images, chips)
    grids = c_rise_tables.measured(model, sample, regions)
    fragments = collect("faithfulness", model, FRAGMENT_METHODS, sample, lambda chip: measure(model, chip))

    scores = {name: c_rise_tables.column(grids, name, "overall") for name in ("rise", "c-rise")}
    scores |= {name: np.array([record[name] for record in fragments]) for name in FRAGMENT_METHODS}
    random = c_rise_tables.column(grids, "random", "overall")
    rows = [[name, interval(overall), interval(overall - random)] for name, overall in scores.items()]
    rows.append(["random smooth map", interval(random), ""])
    show(f"{model.name}, {len(sample)} chips", ["map", "overall", "less the random map's, paired"], rows)


if __name__ == "__main__":
    main()
