"""The audit: its segmentation, its time beside the bare forwards, and its outputs at a large size."""

import contextlib
import functools
import itertools
import json
import resource
import subprocess
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import psutil

import masklight
from benchmarks.support import data
from benchmarks.support.inputs import inputs_of
from benchmarks.support.tables import interval, show
from benchmarks.support.timing import bare_forwards, medians
from masklight.auditing.records import Outcome, Records
from masklight.auditing.sources import WHOLE
from tests.processes import MASKLIGHT

RUNS = {"no maps": "--no-maps --regions {}", "no maps, segmented": "--no-maps", "full": "--regions {}"}


def audit(images, model, *options):
    """Its summary, its seconds and its peak memory in MB."""
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        line = [*MASKLIGHT, "audit", images, "--model", model, "--out", out, *map(str, options)]
        with subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
            megabytes = peak_with_children(process)
        return json.loads(Path(out, "summary.json").read_text()), time.perf_counter() - started, megabytes


def peak_with_children(process):
    """In MB, sampled twice a second until it ends. Memory that the processes share counts once."""
    parent, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
            peak = max(peak, sum(each.memory_full_info().pss for each in [parent, *parent.children()]))
            process.wait(0.5)
    return peak / 2**20


@click.group(help=__doc__)
def main():
    pass


@main.command()
@data.model_option("mstar_gapnet")
@data.images_option
@data.regions_option
@click.option("--skip", default=150, help="The thresholds were chosen on this many of the first chips.")
def segmentation(model, images, regions, skip):
    """Intersection over union with the given regions, in the part of each chip that the model sees."""
    model, chips = masklight.load(model), data.stratified(images, None)[skip:]
    overlaps = {("target",): [], ("shadow",): [], ("target", "shadow"): []}
    for chip in chips:
        cases = [
            inputs_of(model, chip, **how) for how in ({"segment": True}, {"region": data.region_of(chip, regions)})
        ]
        for names, values in overlaps.items():
            found, true = (inputs.chip.placement.crop(inputs.regions.union(names)) for inputs in cases)
            values.append((found & true).sum() / max(1, (found | true).sum()))
    show(
        f"{len(chips):,} chips",
        ["region", "IoU"],
        [[" and ".join(key), interval(overlaps[key], 2)] for key in overlaps],
    )


@main.command()
@data.model_option("mstar_gapnet")
@data.images_option
@data.regions_option
@click.option("--run", "runs", multiple=True, type=click.Choice(RUNS), default=list(RUNS))
@click.option("--rounds", default=5)
def speed(model, images, regions, runs, rounds):
    """The whole command on every chip, as medians. The bare rate is taken before and after each run."""
    tensor = inputs_of(masklight.load(model), data.stratified(images, 1)[0]).chip.tensor
    bare, measured = {"bare": functools.partial(bare_forwards(model, tensor), 4000)}, defaultdict(list)
    before = medians(bare, 3)["bare"]
    for name in runs * rounds:
        found, seconds, megabytes = audit(images, model, *RUNS[name].format(regions).split())
        after = medians(bare, 3)["bare"]
        bare_seconds, before = (before + after) / 2 / 4000 * found["forwards"], after
        measured[name].append([found["forwards"] / found["images"], seconds, seconds / bare_seconds, megabytes])
    rows = [
        [name, *map(format, np.median(each, axis=0), (".1f", ".0f", ".2f", ".0f"), strict=True)]
        for name, each in measured.items()
    ]
    headers = ["run", "forwards a chip", "seconds", "× bare forwards", "peak MB"]
    show(f"{model.stem}, {found['images']:,} chips", headers, rows)


@main.command()
@data.model_option("mstar_gapnet")
@data.images_option
@click.option("--records", default=25_000)
def report(model, images, records):
    """Write the outputs of a large audit, made of copies of a small one's records."""
    with tempfile.TemporaryDirectory() as out:
        line = [*MASKLIGHT, "audit", images, "--model", model, "--out", out, "--limit", "50", "-o", "steps=1"]
        subprocess.run(line, stdout=subprocess.DEVNULL, check=True)
        with Records(Path(out, WHOLE)) as stored:
            for number, record in zip(range(records - 50), itertools.cycle(list(stored)), strict=False):
                copy = replace(record, name=f"{number}.png", overall={})
                stored.add(
                    Outcome(copy, {}, stored.thumbnail(record.name), stored.without_vehicle(record.name).tobytes())
                )
                for of_truth in {False, record.misclassified}:
                    stored.map_path(copy.name, of_truth=of_truth).hardlink_to(
                        stored.map_path(record.name, of_truth=of_truth)
                    )
        before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
        masklight.report(out)
        figures = [
            f"{time.perf_counter() - started:.0f}",
            f"{(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024:.0f}",
            f"{Path(out, 'report.html').stat().st_size / 2**20:.1f}",
        ]
    show(f"{records:,} records", ["seconds", "MB more at the peak", "the report's MB"], [figures])


if __name__ == "__main__":
    main()
