"""The audit's verdicts on models whose habits are known. `benchmarks.maps.train` makes our own flawed ones."""

import runpy
import tempfile
from collections import Counter

import click
import numpy as np

import masklight
from benchmarks.maps.flaws import Flaw, on_chips
from benchmarks.support import data
from benchmarks.support.tables import show

SOUND = ("mstar_alexnet", "mstar_gapnet")
SOURCES = {"given": True, "segmented": False}


def planting():
    return runpy.run_path(data.DATA / "flawed/plant.py")


def flaws():
    return [*on_chips(), Flaw(*planting()["FLAWS"]["smooth"], tuned_on=True, folder=data.DATA / "flawed")]


def audit(model, chips_a_class, seed, *, given, flaw=None, share=1):
    """The summary for a random sample of test chips, with the flaw in this share of its class."""
    rng, centre, images, labels, regions = np.random.default_rng(seed), planting()["centre"], [], [], []
    for folder in sorted((data.DATA / "mstar/test").iterdir()):
        for number, file in enumerate(rng.permutation(sorted(folder.iterdir()))[:chips_a_class]):
            chip = centre(file)
            if flaw and flaw.label == folder.name and number < round(share * chips_a_class):
                chip = (255 * flaw.plant(chip / 255, rng)[0].clip(0, 1)).round().astype(np.uint8)
            images.append(chip)
            labels.append(folder.name)
            regions.append(centre(data.region_of(file, data.DATA / "mstar/test_regions")))
    with tempfile.TemporaryDirectory() as out:
        options = {"labels": labels, "regions": regions if given else None, "maps": False, "seed": seed}
        return masklight.audit(masklight.load(model), images, out=out, progress_bar=False, **options).summary


def highest_pull(summary, but=None):
    return max(figures["pull"] for label, figures in summary["classes"].items() if label != but)


def counted(verdicts):
    return ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts).most_common())


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.option("--chips", default=40, help="Of each class.")
@click.option("--seed", default=1)
def flawed(chips, seed):
    """Each cell has the figure with the given regions, and then with the built-in segmentation."""
    rows = []
    for flaw in [*flaws(), None]:
        model, label = (flaw.model, flaw.label) if flaw else (data.DATA / "models/mstar_clutter.onnx", None)
        runs = [audit(model, chips, seed, given=given, flaw=flaw) for given in SOURCES.values()]
        cells = [
            [
                each["verdict"],
                "+".join(each["flagged_classes"]) if flaw else f"{len(each['flagged_classes'])} classes",
                "+".join({finding["cause"] for finding in each["findings"]}) if flaw else "",
                f"{each['classes'][label]['pull']:.2f}" if flaw else "",
                f"{highest_pull(each, but=label):.2f}",
                f"{each['control_drop']:.2f}",
            ]
            for each in runs
        ]
        rows.append([model.stem, label, *(", ".join(dict.fromkeys(pair)) for pair in zip(*cells, strict=True))])
    headers = ["model", "flawed class", "verdict", "named", "cause", "its pull", "highest other pull", "control's drop"]
    show(f"{chips} chips a class", headers, rows)


@main.command()
@click.option("--model", "models", multiple=True, default=[data.DATA / f"models/{name}.onnx" for name in SOUND])
@click.option("--chips", default=40, help="Of each class.")
@click.option("--samples", default=20)
def sound(models, chips, samples):
    rows = []
    for model in models:
        for source, given in SOURCES.items():
            runs = [audit(model, chips, seed, given=given) for seed in range(1, samples + 1)]
            means = (
                np.mean([each[key] for each in runs]) for key in ("accuracy", "accuracy_on_other_backgrounds", "kappa")
            )
            figures = (f"{value:.2f}" for value in (max(map(highest_pull, runs)), *means))
            rows.append(
                [runs[0]["settings"]["model"]["name"], source, counted(each["verdict"] for each in runs), *figures]
            )
    headers = ["model", "regions", "verdicts", "highest pull", "accuracy", "on other backgrounds", "κ"]
    show(f"{samples} samples of {chips} chips a class", headers, rows)


@main.command()
@click.option("--flaw", "names", multiple=True, default=["reflector", "stripe"])
@click.option("--chips", default=40, help="Of each class.")
@click.option("--samples", default=5)
def weakest(names, chips, samples):
    """A shortcut is made weaker by planting it in fewer of its class's chips."""
    rows = []
    for flaw in (flaw for flaw in flaws() if flaw.name in names):
        for share in (1, 0.75, 0.5, 0.25):
            runs = [
                audit(flaw.model, chips, seed, given=True, flaw=flaw, share=share) for seed in range(1, samples + 1)
            ]
            pull = np.mean([each["classes"][flaw.label]["pull"] for each in runs])
            rows.append([flaw.name, f"{share:.0%}", f"{pull:.2f}", counted(each["verdict"] for each in runs)])
    show(f"{samples} samples of {chips} chips a class", ["flaw", "in its class's chips", "mean pull", "verdicts"], rows)


if __name__ == "__main__":
    main()
