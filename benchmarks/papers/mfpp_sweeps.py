"""MFPP's sweeps (its figures 6 and 7) on SAR chips: one option varies while the others keep their defaults."""

import click

import masklight
from benchmarks.support import data
from benchmarks.support.records import collect
from benchmarks.support.shared_forwards import SharedForwards
from benchmarks.support.tables import interval, show
from masklight.calls.evaluate import score_map
from masklight.metrics.options import MetricOptions

MASKS = 1000
SWEEPS = {
    "masks": (8000, 4000, 2000, 1000, 500),
    "upscaling_offset": (0, 0.1, 0.5, 1, 2),
    "sigma": (0, 1.25, 3, 8),
    "levels": ((12,), (50,), (200,), (800,), (50, 100, 200, 400, 800)),
}


def measure(model, chip, regions):
    seed = data.seed_of(chip)
    shared = SharedForwards(model, chip, region=data.region_of(chip, regions))
    protocol = MetricOptions(metrics=("insertion-deletion", "location"), select=("target",), seed=seed)

    def scores(**option):
        scored = score_map(shared, "", shared.saliency("mfpp", **{"masks": MASKS, "seed": seed} | option), protocol)
        return {"pointing": scored.pointing_hit, "proportion": scored.proportion, "overall": scored.overall}

    return {option: [scores(**{option: value}) for value in values] for option, values in SWEEPS.items()}


@click.command(help=__doc__)
@click.argument("option", type=click.Choice(list(SWEEPS)))
@data.model_option("mstar_gapnet")
@data.images_option
@data.regions_option
@click.option("--chips", default=100)
def main(option, model, images, regions, chips):
    model = masklight.load(model)
    sample = data.stratified(images, chips)
    records = collect(
        "mfpp-sweeps", model, (MASKS, SWEEPS, regions.name), sample, lambda chip: measure(model, chip, regions)
    )
    metrics = list(records[0][option][0])
    rows = [
        [str(value), *(interval([record[option][index][metric] for record in records], 2) for metric in metrics)]
        for index, value in enumerate(SWEEPS[option])
    ]
    show(f"MFPP by {option}: {model.name}, {len(records)} chips", [option, *metrics], rows)


if __name__ == "__main__":
    main()
