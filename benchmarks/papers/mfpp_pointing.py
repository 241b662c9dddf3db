"""MFPP's pointing game (its tables I and II) under the VOC07 protocol: 15 pixels, averaged over the classes.

A model whose labels are VOC's classes is scored on all of them, and an ImageNet model on those that ImageNet covers.
"""

import time
from xml.etree import ElementTree

import click
import numpy as np

import masklight
from benchmarks.support import data
from benchmarks.support.records import collect
from benchmarks.support.tables import show
from tests.helpers import BY_AUTOGRAD

TOLERANCE = 15
RESAMPLES = 2000
METHODS = {
    "rise": {"method": "rise", "grid": 7},
    "mfpp": {"method": "mfpp"},
    "mfpp, offset 2": {"method": "mfpp", "upscaling_offset": 2},
    "lime": {"method": "lime"},
    "grad-cam": {"method": "grad-cam"},
    **{name: {"method": name} for name in BY_AUTOGRAD},
}
# ImageNet has no class for VOC's cow, horse, person or potted plant.
IMAGENET_GROUPS = {
    "aeroplane": [404, 895],
    "bicycle": [444, 671],
    "bird": [*range(7, 25), *range(80, 101), *range(127, 147)],
    "boat": [403, 472, 484, 510, 554, 576, 625, 628, 724, 780, 814, 833, 871, 914],
    "bottle": [440, 720, 737, 898, 907],
    "bus": [654, 779, 874],
    "car": [407, 436, 468, 511, 609, 627, 656, 661, 751, 817],
    "cat": [*range(281, 286)],
    "chair": [423, 559, 765],
    "diningtable": [532],
    "dog": [*range(151, 269)],
    "motorbike": [665, 670],
    "sheep": [348, 349],
    "sofa": [831],
    "train": [466, 547, 565, 705, 820],
    "tvmonitor": [664, 782, 851],
}


def annotation_of(image):
    return image.parents[1] / "Annotations" / f"{image.stem}.xml"


def classes_in(image, groups):
    names = {item.findtext("name") for item in ElementTree.parse(annotation_of(image)).findall("object")}
    return sorted(names & groups.keys())


def measure(model, image, groups, methods):
    seed = data.seed_of(image)
    names = classes_in(image, groups)
    protocol = {"region": annotation_of(image), "metrics": "location", "tolerance": TOLERANCE, "seed": seed}
    record = {"centre": {"hits": {}, "seconds": 0}}
    for label, options in methods.items():
        started = time.perf_counter()
        maps = model.explain(image, targets=[groups[name] for name in names], seed=seed, **options)
        record[label] = {"hits": {}, "seconds": time.perf_counter() - started}
        for name, each in zip(names, maps, strict=True):
            scored = model.evaluate(image, each.saliency, target=each.target, select=name, baselines=True, **protocol)
            record[label]["hits"][name] = scored.pointing_hit
            record["centre"]["hits"][name] = scored.baselines["centre"].pointing_hit
    return record


def class_means(records, label):
    """The mean accuracy over classes: on the images themselves, then on each of many resamples of them."""
    names = sorted({name for record in records for name in record[label]["hits"]})
    present = np.array([[name in record[label]["hits"] for name in names] for record in records])
    hits = np.array([[record[label]["hits"].get(name, False) for name in names] for record in records])
    # Continuous weights (the Bayesian bootstrap) never leave a rare class without an image.
    weights = np.vstack([np.ones(len(records)), np.random.default_rng(0).exponential(1, (RESAMPLES, len(records)))])
    return 100 * ((weights @ hits) / (weights @ present)).mean(axis=1)


def with_interval(means):
    return "{:.1f} ({:.1f} to {:.1f})".format(means[0], *np.percentile(means[1:], [2.5, 97.5]))


@click.command(help=__doc__)
@data.path_option("--model", data.OUT / "resnet18.onnx", "An ONNX file, with its contract beside it.")
@data.path_option("--voc", data.DATA / "voc", "A folder that holds JPEGImages and Annotations.")
@data.path_option("--split", None, "The images to use, such as ImageSets/Main/test.txt. By default all.")
@click.option("--masks", default=500)
@click.option("--iterations", default=50, help="Of the two methods that optimise a mask.")
@click.option("--only", "labels", multiple=True, type=click.Choice(METHODS), default=list(METHODS))
def main(model, voc, split, masks, iterations, labels):
    budgets = {label: {"iterations": iterations} if "perturbation" in label else {"masks": masks} for label in labels}
    methods = {label: METHODS[label] | budgets[label] for label in labels}
    reference = "rise" if "rise" in labels else "centre"
    model = masklight.load(model)
    groups = IMAGENET_GROUPS if len(model.labels) == 1000 else {label: label for label in model.labels}
    stems = split.read_text().split() if split else sorted(path.stem for path in voc.glob("Annotations/*.xml"))
    images = [image for stem in stems if classes_in(image := voc / "JPEGImages" / f"{stem}.jpg", groups)]
    settings = (methods, groups)
    records = collect("mfpp-pointing", model, settings, images, lambda image: measure(model, image, groups, methods))

    means = {label: class_means(records, label) for label in records[0]}
    rows = [
        [
            label,
            with_interval(means[label]),
            with_interval(means[label] - means[reference]),
            f"{np.median([record[label]['seconds'] for record in records]):.2f}",
        ]
        for label in means
    ]
    objects = [name for record in records for name in record["centre"]["hits"]]
    title = f"{model.name}: {len(records)} images, {len(objects)} image-class pairs, {len(set(objects))} classes"
    show(title, ["map", "accuracy, %", f"less {reference}'s", "median seconds an image"], rows)


if __name__ == "__main__":
    main()
