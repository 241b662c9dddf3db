"""The methods that need the input's gradient, on planted flaws and with shuffled weights."""

import itertools

import numpy as np

import masklight
from benchmarks.maps import controls, flaws, hits
from benchmarks.support import data
from benchmarks.support.tables import interval, show
from tests.helpers import BY_AUTOGRAD, correlation

CONTROLLED = ("mstar_alexnet", "mstar_gapnet")


def show_tables(count):
    """Of the flaws on chips whose models exist."""
    rows = {method: [method] for method in ("auto", *BY_AUTOGRAD)}
    planted = [flaw for flaw in flaws.on_chips() if flaw.model.exists()]
    for flaw in planted:
        model = masklight.load(flaw.model)
        cases = list(itertools.islice(hits.decided(model, flaw, hits.chips(model, flaw)), count))
        for method, row in rows.items():
            found = [
                hits.hit(model.explain(image, method=method, seed=seed).saliency, *places)
                for image, seed, *places in cases
            ]
            row.append(f"{np.mean(found):.2f}")
    for name in CONTROLLED:
        model, shuffled = controls.with_shuffled_weights(name)
        for method, row in rows.items():
            alike = []
            for chip in data.stratified(data.DATA / "mstar/test", count):
                own = model.explain(chip, method=method)
                other = shuffled.explain(chip, method=method, target=own.target).saliency[own.seen.slices]
                alike.append(correlation(own.saliency[own.seen.slices], other) if np.ptp(other) else 0)
            row.append(interval(alike, 2))
    headers = ["method", *(f"hits: {flaw.name}" for flaw in planted), *(f"shuffled {name}" for name in CONTROLLED)]
    show(f"{count} chips", headers, rows.values())
