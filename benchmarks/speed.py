"""Each method, and Evaluate, through the SDK over loopback, beside the bare forwards. Then the server's memory."""

import functools

import click

import masklight
from benchmarks.support import data
from benchmarks.support.inputs import inputs_of
from benchmarks.support.tables import show
from benchmarks.support.timing import bare_forwards, medians, peak_megabytes, served

MASKS, MANY = 2000, 200
SAMPLING = ("rise", "c-rise", "mfpp")
OTHERS = ("auto", "lime", "occlusion", "score-cam")
GRADIENT = ("grad-cam", "xgrad-cam", "grad-cam++")


def time_model(client, path, chips, region, rounds):
    chip = chips[0]
    model = masklight.load(path, device="cpu")
    explain = functools.partial(client.explain, model.name, chip)
    found = explain(method="rise")
    evaluate = functools.partial(client.evaluate, model.name, chip, found.saliency, target=found.target, region=region)
    calls = {method: functools.partial(explain, method=method, masks=MASKS) for method in SAMPLING}
    calls |= {method: functools.partial(explain, method=method) for method in OTHERS + GRADIENT}
    calls |= {"evaluate": evaluate, "evaluate, baselines": functools.partial(evaluate, baselines=True)}

    forwards = {name: MASKS if name in SAMPLING else call().forwards for name, call in calls.items()}
    calls[many := f"auto, {len(chips)} chips"] = functools.partial(client.explain_many, model.name, chips)
    forwards[many] = len(chips) * forwards["auto"]
    bare = bare_forwards(path, inputs_of(model, chip).chip.tensor)
    seconds = medians(calls | {count: functools.partial(bare, count) for count in forwards.values()}, rounds)
    rows = [
        [
            name,
            f"{forwards[name]:,}",
            f"{1000 * seconds[name]:.1f}",
            "" if name in GRADIENT else f"{seconds[name] / seconds[forwards[name]]:.2f}",
            f"1/{seconds['rise'] / seconds[name]:.0f}" if name in GRADIENT else "",
        ]
        for name in calls
    ]
    show(model.name, ["call", "forwards", "ms", "× bare forwards", "× rise"], rows)


def measure_memory(path, chip):
    rows = []
    for method in ("auto", *SAMPLING):
        peaks = []
        for masks in (MASKS, 10 * MASKS):
            with served(path.parent, "--device", "cpu") as (server, client):
                client.explain(path.stem, chip, method=method, masks=masks)
                peaks.append(peak_megabytes(server.process.pid))
        rows.append([method, *(f"{peak:.0f}" for peak in peaks), f"{peaks[1] / peaks[0]:.2f}"])
    show(f"A new server's peak memory in MB, {path.stem}", ["method", "2,000 masks", "20,000 masks", "ratio"], rows)


@click.command(help=__doc__)
@data.path_option("--models", data.DATA / "models", "The folder to serve.")
@click.option("--model", "names", multiple=True, default=["mstar_alexnet", "mstar_gapnet"])
@data.images_option
@data.regions_option
@click.option("--rounds", default=5)
@click.option("--memory/--no-memory", default=True)
def main(models, names, images, regions, rounds, memory):
    chip, *_ = chips = data.stratified(images, MANY)
    with served(models, "--device", "cpu") as (_, client):
        for name in names:
            time_model(client, models / f"{name}.onnx", chips, data.region_of(chip, regions), rounds)
    if memory:
        measure_memory(models / f"{names[-1]}.onnx", chip)


if __name__ == "__main__":
    main()
