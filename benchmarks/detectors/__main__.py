"""Detectors beside xaitk-saliency's D-RISE, and DETR beside its own post-processing."""

import time
import tracemalloc
from collections import defaultdict

import click
import numpy as np

from benchmarks.detectors import peer, scores, suites
from benchmarks.support.tables import interval, show
from masklight.methods import METHODS
from tests.helpers import correlation, inputs_of, rise_masks

PEERS_MASKS, PEERS_GRID = 2000, 16  # as in D-RISE's paper
model_option = click.option("--model", "names", multiple=True, type=click.Choice(suites.NAMES), default=suites.NAMES)


@click.group(help=__doc__)
def main():
    pass


@main.command()
@model_option
@click.option("--images", default=8)
@click.option("--steps", default=10, help="Of insertion and of deletion.")
def compare(names, images, steps):
    """`auto`'s score and time beside the peer's with each of its fills."""
    for name in names:
        model, cases = suites.cases(name, images)
        model.explain(cases[0][0], targets=cases[0][1])
        seconds, whole, near = defaultdict(list), defaultdict(list), defaultdict(list)
        for (image, targets), (other, _) in zip(cases, [*cases[1:], cases[0]], strict=True):
            for fill in (None, *peer.FILLS):
                row, started = f"xaitk, {fill}" if fill else "auto", time.perf_counter()
                if fill:
                    maps = peer.d_rise(model, image, targets, masks=PEERS_MASKS, grid=PEERS_GRID, fill=fill)
                else:
                    maps = [each.saliency for each in model.explain(image, targets=targets)]
                seconds[row].append(time.perf_counter() - started)
                for target, saliency in zip(targets, maps, strict=True):
                    whole[row].append(scores.panel(model, image, target, saliency, other, steps))
                    if image.ndim == 2:
                        near[row].append(scores.panel_near(model, image, target, saliency, other, steps))
        rows = [
            [
                row,
                f"{np.mean(seconds[row]):.2f}",
                f"{sum(seconds[row]) / sum(seconds['auto']):.0f}",
                *(
                    cell
                    for each in filter(None, (whole, near))
                    for cell in (f"{np.mean(each[row]):.3f}", interval(np.subtract(each["auto"], each[row])))
                ),
            ]
            for row in seconds
        ]
        headers = ["", "seconds", "× auto", "whole image", "auto's lead", *["near the box", "auto's lead"] * bool(near)]
        show(f"{name}, {len(whole['auto'])} detections in {images} images", headers, rows)


@main.command()
@model_option
@click.option("--masks", default=200)
def agreement(names, masks):
    """`d-rise` beside xaitk's scoring of the same masks, and its peak memory with ten times as many."""
    rows = []
    for name in names:
        model, ((image, targets),) = suites.cases(name, 1)
        options = {"masks": masks, "estimator": "paper", "fill": "black"}
        drawn = rise_masks(METHODS["d-rise"].options(**options).draw_masks(inputs_of(model, image)))
        theirs = peer.on_masks(model, image, targets, drawn)
        # xaitk divides each pixel by the sum of its masks, where the paper divides by their expected sum.
        ours = [
            each.saliency / drawn.sum(axis=0)
            for each in model.explain(image, targets=targets, method="d-rise", **options)
        ]
        peaks = []
        for count in (masks, 10 * masks):
            tracemalloc.start()
            model.explain(image, targets=targets, method="d-rise", masks=count)
            peaks.append(f"{tracemalloc.get_traced_memory()[1] / 2**20:.0f}")
            tracemalloc.stop()
        rows.append([name, f"{min(map(correlation, ours, theirs, strict=True)):.6f}", ", ".join(peaks)])
    show(
        "d-rise",
        ["model", "lowest correlation with xaitk", f"peak MB of arrays, {masks:,} and {10 * masks:,} masks"],
        rows,
    )


@main.command()
@click.option("--images", default=5)
def detr(images):
    """An export of facebook/detr-resnet-50, beside transformers' own post-processing."""
    from benchmarks.detectors.detr import differences

    show("DETR", ["image", "detections", "transformers'", "pixels off", "score off"], differences(images))


main()
