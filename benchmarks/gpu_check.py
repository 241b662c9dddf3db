"""Check the CUDA path on a machine with a GPU, with no download and no test data, and write a table.

It compares every method and every form of graph with the CPU, hammers the workers for maps that differ, and times the
calls beside their bare forwards and the aims for an H100. For those aims, let it see one GPU. It exits with 1 if CUDA
doesn't run or a check fails.
"""

import functools
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np
import onnx
import onnxruntime as ort
from tabulate import tabulate

import masklight
from benchmarks.gpu_targets import measure_targets
from benchmarks.support import data, networks
from benchmarks.support.resident import resident_forwards
from benchmarks.support.timing import medians
from masklight_cli.demo.samples import MODEL, sample_chips
from tests import graphs
from tests.helpers import FOR_CLASSIFIERS, correlation

LEAST_CORRELATION, LEAST_WHEN_ROUNDED = 0.999, 0.99
MOST_PADDING = 1.15
CALLERS = 8
MOST_DIFFERENCE = 1e-3  # of a map's peak; one stale batch moves it by far more


def methods_of(model):
    """Autograd is left out, as it runs a converted graph on the CPU."""
    return [info.name for info in model.info().methods if info.name in FOR_CLASSIFIERS and not info.unavailable]


def compare_methods(tested, reference, image):
    for method in methods_of(tested):
        for fill in (None, "clutter") if method == "rise" else (None,):
            found, expected = (each.evaluate(image, method=method, fill=fill) for each in (tested, reference))
            alike = correlation(found.explanation.saliency, expected.explanation.saliency)
            difference = abs(found.overall - expected.overall)
            name = f"{method} over {fill}" if fill else method
            yield (
                name,
                f"correlation {alike:.6f}, overall off by {difference:.0e}",
                (alike >= LEAST_CORRELATION and difference <= 0.01),
            )


def compare_forms(device, reference, image, folder):
    expected = reference.explain(image, method="rise", masks=500).saliency
    for kind in graphs.REWRITES:
        model = masklight.load(graphs.save_rewritten(onnx.load(MODEL), kind, folder), device=device)
        alike = correlation(model.explain(image, method="rise", masks=500).saliency, expected)
        batched = not model.black_box.network.one_at_a_time
        least = LEAST_WHEN_ROUNDED if kind in ("uint8", "float16") else LEAST_CORRELATION
        yield (
            f"{kind} graph",
            f"correlation {alike:.6f}, {'' if batched else 'not '}batched",
            alike >= least and batched,
        )


def hammer(model, images, seconds):
    """Callers share the workers of each card, with different images and masks, so a stale batch shows in a map."""
    calls = [
        functools.partial(model.explain, image, method=method, masks=masks, seed=seed)
        for seed, image in enumerate(images)
        for method, masks in (("rise", 1100), ("mfpp", 300), ("lime", 200), ("occlusion", None))
    ]
    alone, deadline = [call().saliency for call in calls], time.monotonic() + seconds

    def keep_calling(turn):
        differences = []
        while time.monotonic() < deadline or not differences:
            expected = alone[turn % len(calls)]
            differences.append(np.abs(calls[turn % len(calls)]().saliency - expected).max() / np.abs(expected).max())
            turn += 1
        return differences

    with ThreadPoolExecutor(CALLERS) as threads:
        differences = np.concatenate(list(threads.map(keep_calling, range(CALLERS))))
    differing = int((~(differences <= MOST_DIFFERENCE)).sum())
    workers = model.black_box.network.device.workers.count
    yield f"{CALLERS} callers on {workers} workers", f"{differing} of {len(differences):,} maps differ", not differing


def time_calls(model, image, rounds):
    """Rows of the table of times, and the checks of their padding."""
    bare, rows, checks = resident_forwards(model, image), [], []
    saliency = model.explain(image).saliency
    calls = {name: functools.partial(model.explain, image, method=name) for name in methods_of(model) if name != "mfpp"}
    calls["evaluate"] = functools.partial(model.evaluate, image, saliency, target=0)
    for name, call in calls.items():
        call(job=(job := masklight.Job()))
        seconds = medians({"ours": call, "bare": functools.partial(bare, job.done)}, rounds, settle=0)
        ratio = f"{seconds['ours'] / seconds['bare']:.2f}" if job.done > 1 else ""
        rows.append([model.name, name, f"{job.done:,}", f"{job.forwards:,}", f"{1000 * seconds['ours']:.1f}", ratio])
        if name in ("auto", "evaluate"):
            padding = job.forwards / job.done
            checks.append((f"{name}'s padding on {model.name}", f"{padding:.3f}", padding <= MOST_PADDING))
    return rows, checks


@click.command(help=__doc__)
@click.option("--device", default="cuda", help="cpu, with --masks 0, tries the script itself.")
@click.option("--seconds", default=45.0, help="How long to hammer.")
@click.option("--rounds", default=3, help="Of each timing.")
@click.option("--masks", default=4000, help="Of each call on ResNet-50. With 0, the aims aren't measured.")
@click.option("--out", type=click.Path(path_type=Path), default=data.OUT / "gpu-check.md")
def main(device, seconds, rounds, masks, out):
    started, images = time.perf_counter(), [chip.pixels for chip in sample_chips()]
    try:
        tested, reference = (masklight.load(MODEL, device=name) for name in (device, "cpu"))
    except masklight.MasklightError as failure:
        raise click.ClickException(str(failure)) from None
    with tempfile.TemporaryDirectory() as folder:
        checks = [
            *compare_methods(tested, reference, images[0]),
            *compare_forms(device, reference, images[0], Path(folder)),
            *hammer(tested, images, seconds),
        ]
        times, deep = [], masklight.load(graphs.save(networks.for_chips(), Path(folder, "deep.onnx")), device=device)
        for model in (tested, deep):
            rows, padding = time_calls(model, images[0], rounds)
            times, checks = times + rows, checks + padding
        targets = measure_targets(networks.resnet50(), deep, images[0], Path(folder), masks, rounds) if masks else []

    table = functools.partial(tabulate, tablefmt="github", disable_numparse=True)
    failed = sum(not passed for _, _, passed in checks)
    parts = [
        f"Masklight {masklight.__version__} on {tested.device}, with onnxruntime {ort.__version__}",
        table(
            [[name, found, "yes" if passed else "NO"] for name, found, passed in checks], ["check", "found", "passed"]
        ),
        table(times, ["model", "call", "images", "with padding", "ms", "× bare forwards"]),
        table(targets, ["", "measured", "aim on an H100"]),
        f"{failed} of {len(checks)} checks failed, in {time.perf_counter() - started:.0f} s",
    ]
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(text := "\n\n".join(parts) + "\n", encoding="utf-8")
    click.echo(f"{text}\nsaved {out}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
