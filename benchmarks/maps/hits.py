"""Does the map's peak lie on a planted flaw, in images whose class that flaw decides?"""

import itertools

import numpy as np
from scipy import ndimage

import masklight
from benchmarks.maps import flaws
from benchmarks.support import data
from benchmarks.support.inputs import inputs_of
from benchmarks.support.tables import show

MASKS = (72, 127, 216)
WITH, WITHOUT = 0.8, 0.2  # the class's score, where the flaw decides
VEHICLE_MARGIN = 6
TRIES = 3  # places for the flaw in each image


def chips(model, flaw):
    """Those of the flaw's class first, each with its vehicle, which matters too and so is left out."""
    paths = data.stratified(data.DATA / "mstar/test", None)
    for path in sorted(paths, key=lambda path: path.parent.name != flaw.label):
        inputs = inputs_of(model, path, region=data.region_of(path, data.DATA / "mstar/test_regions"))
        vehicle = inputs.chip.placement.crop(~inputs.regions.masks["clutter"])
        yield path, inputs.chip.picture, ndimage.binary_dilation(vehicle, iterations=VEHICLE_MARGIN)


def photographs(model, _):
    for path in data.photographs(None)[1::2]:
        yield path, inputs_of(model, path).chip.pixels.transpose(1, 2, 0), False


def decided(model, flaw, images):
    """Each flawed image with its seed, where the flaw is, and what is left out."""
    target = flaw.label if isinstance(flaw.label, int) else model.labels.index(flaw.label)
    for path, clean, left_out in images:
        if model.predict(clean).probabilities[target] >= WITHOUT:
            continue
        rng = np.random.default_rng(data.seed_of(path))
        for pixels, where in (flaw.plant(clean, rng) for _ in range(TRIES)):
            flawed = (255 * pixels.clip(0, 1)).round().astype(np.uint8)
            if model.predict(flawed).probabilities[target] > WITH:
                yield flawed, data.seed_of(path), where, left_out & ~where
                break


def hit(saliency, where, left_out):
    """A tie counts for its share."""
    remaining = np.where(left_out, -np.inf, saliency)
    return where[remaining == remaining.max()].mean()


def show_table(count):
    rows = []
    for flaw in [*flaws.on_chips(), *flaws.ON_PHOTOGRAPHS]:
        model, source = masklight.load(flaw.model), photographs if flaw in flaws.ON_PHOTOGRAPHS else chips
        hits = [
            [hit(model.explain(image, masks=masks, seed=seed).saliency, *places) for masks in MASKS]
            for image, seed, *places in itertools.islice(decided(model, flaw, source(model, flaw)), count)
        ]
        shares = [f"{share:.2f}" for share in np.mean(hits, axis=0)] if hits else [""] * len(MASKS)
        rows.append([flaw.name, "yes" if flaw.tuned_on else "no", len(hits), *shares])
    show("Hits of auto", ["flaw", "tuned on", "images", *(f"{masks + 1} forwards" for masks in MASKS)], rows)
