"""C-RISE's tables 1 to 6. All six come from one set of records, so after the first the others are instant."""

from dataclasses import asdict

import click
import numpy as np
from scipy import ndimage

import masklight
from benchmarks.support import data
from benchmarks.support.records import collect
from benchmarks.support.shared_forwards import SharedForwards
from benchmarks.support.tables import interval, show
from masklight.calls.evaluate import score_map
from masklight.images.regions import Regions
from masklight.metrics.baselines import baseline_maps
from masklight.metrics.location import location
from masklight.metrics.options import MetricOptions

METHODS = {
    "grad-cam": {"method": "grad-cam"},
    "grad-cam++": {"method": "grad-cam++"},
    "xgrad-cam": {"method": "xgrad-cam"},
    "score-cam": {"method": "score-cam"},
    "rise, paper": {"method": "rise", "estimator": "paper"},
    "rise": {"method": "rise"},
    "rise + blur, paper": {"method": "rise", "fill": "blur", "estimator": "paper"},
    "rise + blur": {"method": "rise", "fill": "blur"},
    "c-rise, paper": {"method": "c-rise", "estimator": "paper"},
    "c-rise": {"method": "c-rise"},
}
BOXES = {"target": ["target"], "target and shadow": ["target", "shadow"]}
DROP_TABLES = {
    2: ("conservation", "speckle"),
    3: ("occlusion", "speckle"),
    4: ("conservation", "blur"),
    5: ("occlusion", "blur"),
}
CONTRASTS = [
    ("c-rise, paper", "rise, paper"),
    ("c-rise, paper", "rise + blur, paper"),
    ("c-rise, paper", "score-cam"),
    ("c-rise", "rise"),
    ("c-rise", "rise + blur"),
    ("c-rise", "score-cam"),
    ("c-rise", "grad-cam++"),
    ("c-rise", "xgrad-cam"),
    ("c-rise", "centre"),
    ("c-rise", "brightness"),
]


def bounding_box(mask):
    box = np.zeros_like(mask)
    box[ndimage.find_objects(mask.astype(int))[0]] = True
    return box


def measure(model, chip, regions):
    seed = data.seed_of(chip)
    shared = SharedForwards(model, chip, region=data.region_of(chip, regions))
    boxes = Regions({name: bounding_box(shared.subject.regions.union(parts)) for name, parts in BOXES.items()})
    maps = {name: shared.saliency(**options, seed=seed) for name, options in METHODS.items()}
    maps |= {
        name: shared.subject.chip.placement.to_image(blind)
        for name, blind in baseline_maps(shared.subject.chip, seed).items()
    }

    record = {}
    for name, saliency in maps.items():
        scaling = "min-max" if name.endswith("paper") else "positive"  # the papers' maps have no true zero
        protocol = MetricOptions(seed=seed, scaling=scaling, select=("target",), threshold_fills=("speckle", "blur"))
        scores = score_map(shared.subject, name, saliency, protocol)
        in_boxes = location(shared.subject, boxes, saliency, protocol)
        record[name] = {
            "insertion": scores.insertion_auc,
            "deletion": scores.deletion_auc,
            "overall": scores.overall,
            "drops": [asdict(drop) for drop in scores.drops],
            **in_boxes["evidence_share"],
        }
    return {"class": chip.parent.name, "area": in_boxes["area_share"], "maps": record}


def measured(model, chips, regions):
    return collect("c-rise-tables", model, (METHODS, regions.name), chips, lambda chip: measure(model, chip, regions))


def column(records, name, key):
    return np.array([record["maps"][name][key] for record in records])


def proportion_table(records, names):
    rows = [[name, *(interval(column(records, name, box)) for box in BOXES)] for name in names]
    rows.append(["the box's share of the area", *(interval([each["area"][box] for each in records]) for box in BOXES)])
    show("Table 1: proportion in a box round", ["map", *BOXES], rows)
    classes = {
        label: [each for each in records if each["class"] == label] for label in sorted({r["class"] for r in records})
    }
    for box in BOXES:
        rows = [[name, *(f"{column(chips, name, box).mean():.2f}" for chips in classes.values())] for name in names]
        show(f"Table 1 by class: box round {box}", ["map", *classes], rows)


def drop_table(records, names, table):
    test, fill = DROP_TABLES[table]
    thresholds = MetricOptions().thresholds

    def drops(name, threshold):
        every = (drop for record in records for drop in record["maps"][name]["drops"])
        return [drop[test] for drop in every if (drop["fill"], drop["threshold"]) == (fill, threshold)]

    rows = [[name, *(interval(drops(name, threshold), 2) for threshold in thresholds)] for name in names]
    show(f"Table {table}: {test}, {fill}", ["map", *map(str, thresholds)], rows)


def curve_table(records, names):
    keys = ["insertion", "deletion", "overall"]
    show("Table 6", ["map", *keys], [[name, *(interval(column(records, name, key)) for key in keys)] for name in names])
    rows = [
        [f"{first} − {second}", interval(column(records, first, "overall") - column(records, second, "overall"))]
        for first, second in CONTRASTS
    ]
    show("Table 6, paired differences", ["maps", "overall"], rows)


@click.command(help=__doc__)
@click.argument("table", type=click.IntRange(1, 6))
@data.model_option("mstar_alexnet")
@data.images_option
@data.regions_option
@click.option("--chips", default=500)
def main(table, model, images, regions, chips):
    model = masklight.load(model)
    records = measured(model, data.stratified(images, chips), regions)
    names = list(records[0]["maps"])
    print(f"{model.name}, {len(records)} chips")
    if table == 1:
        proportion_table(records, names)
    elif table == 6:
        curve_table(records, names)
    else:
        drop_table(records, names, table)


if __name__ == "__main__":
    main()
