"""The default method beside those of ten times its forwards, and on a model that reads only the clutter."""

import click
import numpy as np

import masklight
from benchmarks.papers import c_rise_tables
from benchmarks.support import data
from benchmarks.support.records import collect
from benchmarks.support.tables import interval, show
from masklight.methods.auto import AutoOptions

RIVALS = ("rise, paper", "rise + blur, paper", "c-rise", "centre")


def measured(model, chips, regions):
    def measure(chip):
        options = {"seed": data.seed_of(chip), "region": data.region_of(chip, regions)}
        scored = model.evaluate(chip, method="auto", metrics=["insertion-deletion", "location"], **options)
        return {"overall": scored.overall, "on vehicle": 1 - scored.evidence_share["clutter"]}

    records = collect("auto", model, (AutoOptions(), regions.name), chips, measure)
    return {key: np.array([record[key] for record in records]) for key in records[0]}


@click.command(help=__doc__)
@data.images_option
@data.regions_option
@click.option("--chips", default=200)
def main(images, regions, chips):
    sample, rows = data.stratified(images, chips), []
    for name in ("mstar_alexnet", "mstar_gapnet", "mstar_clutter"):
        model = masklight.load(data.DATA / f"models/{name}.onnx")
        auto = measured(model, sample, regions)
        rows.append([name, interval(auto["on vehicle"], 2), interval(auto["overall"], 2)])
        if name != "mstar_clutter":
            others = c_rise_tables.measured(model, sample, regions)
            rows[-1] += [
                interval(auto["overall"] - c_rise_tables.column(others, rival, "overall"), 2) for rival in RIVALS
            ]
    headers = ["model", "evidence on target and shadow", "overall", *(f"less {rival}" for rival in RIVALS)]
    show(f"auto, {len(sample)} chips", headers, rows)


if __name__ == "__main__":
    main()
