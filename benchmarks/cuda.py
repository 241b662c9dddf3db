"""Check every method on CUDA against the CPU, and time it beside the bare device-resident forwards.

Exits with 1 if CUDA doesn't run, or if it disagrees with the CPU.
"""

import functools
import sys

import click
import numpy as np

import masklight
from benchmarks.support import data
from benchmarks.support.tables import show
from benchmarks.support.timing import medians
from masklight.describe import method_infos
from masklight_cli.demo.samples import MODEL, sample_chips
from tests.helpers import correlation


def resident_forwards(model, image):
    """A function that runs N images through the model's session, from batches that are already on the device."""
    network, spec = model.classifier.network, model.classifier.input
    tensor = model.open_case(image, (), {})[0].chip.tensor
    batch_size = network.device.batch_size(tensor.size)
    on_device = functools.cache(lambda size: network.device.upload(spec.arrange(np.repeat(tensor[None], size, axis=0))))
    return lambda count: [network.run(on_device(len(rows))) for rows, _ in network.runs(np.arange(count), batch_size)]


@click.command(help=__doc__)
@data.path_option("--model", MODEL, "An ONNX file, with its contract beside it. By default the demo's.")
@data.path_option("--image", None, "An image for it. By default a simulated chip.")
@click.option("--device", default="cuda", help="cpu tries the script itself.")
@click.option("--rounds", default=9)
def main(model, image, device, rounds):
    image = image or sample_chips()[0].pixels
    try:
        tested, reference = (masklight.load(model, device=name) for name in (device, "cpu"))
    except masklight.MasklightError as failure:
        raise click.ClickException(str(failure)) from None
    tested.warm_up()
    bare = resident_forwards(tested, image)
    rows, agreed = [], True
    for method in (info.name for info in method_infos(tested.classifier) if not info.unavailable):
        found, expected = (each.evaluate(image, method=method) for each in (tested, reference))
        alike = correlation(found.explanation.saliency, expected.explanation.saliency)
        difference = abs(found.overall - expected.overall)
        agreed &= alike >= 0.999 and difference <= 0.01
        forwards = found.explanation.forwards
        explain = functools.partial(tested.explain, image, method=method)
        seconds = medians({"ours": explain, "bare": functools.partial(bare, forwards)}, rounds)
        times = [f"{1000 * seconds['ours']:.1f}", f"{seconds['ours'] / seconds['bare']:.2f}"]
        rows.append([method, f"{alike:.6f}", f"{difference:.1e}", f"{forwards:,}", *times])
    headers = ["method", "correlation with the CPU's", "overall, difference", "forwards", "ms", "× bare forwards"]
    show(f"{tested.name} on {tested.device}", headers, rows)
    sys.exit(0 if agreed else 1)


if __name__ == "__main__":
    main()
