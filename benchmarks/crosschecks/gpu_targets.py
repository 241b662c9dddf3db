"""The speed targets for an H100: the bare rate, a plain PyTorch RISE, Fast-MFPP on a photograph, C-RISE on a chip.

Let the process see one GPU, as the bare forwards and PyTorch use only the first.
"""

import functools

import click
import torch

import masklight
from benchmarks.crosschecks.export import export
from benchmarks.precision import load_reduced
from benchmarks.support import data
from benchmarks.support.inputs import inputs_of
from benchmarks.support.resident import resident_forwards
from benchmarks.support.tables import show
from benchmarks.support.timing import medians

GRID, BATCH = 8, 128


@torch.inference_mode()
def plain_rise(network, image, target, masks):
    """With PyTorch's own defaults, and all of it on the image's device."""
    side, device = image.shape[-1], image.device
    cell, pixels = -(-side // GRID), torch.arange(side, device=device)
    saliency = torch.zeros(side, side, device=device)
    for start in range(0, masks, BATCH):
        count = min(BATCH, masks - start)
        cells = (torch.rand(count, 1, GRID, GRID, device=device) < 0.5).float()
        large = torch.nn.functional.interpolate(cells, (GRID + 1) * cell, mode="bilinear")[:, 0]
        rows, columns = torch.randint(cell, (2, count, 1), device=device) + pixels
        cropped = large[torch.arange(count, device=device)[:, None, None], rows[:, :, None], columns[:, None]]
        saliency += torch.tensordot(network(cropped[:, None] * image).softmax(1)[:, target], cropped, 1)
    return (saliency / masks / 0.5).cpu()


@click.command(help=__doc__)
@data.model_option("mstar_alexnet")
@data.images_option
@data.path_option("--photographs", data.DATA / "voc/JPEGImages", "A folder of at least four.")
@click.option("--network", "name", default="resnet50.a1_in1k", help="One of timm's.")
@click.option("--precision", type=click.Choice(["float32", "float16"]), default="float32", help="Of that network.")
@click.option("--device", default="cuda", help="cpu, with few masks, tries the script itself.")
@click.option("--masks", default=4000)
@click.option("--rounds", default=5)
def main(model, images, photographs, name, precision, device, masks, rounds):
    network, path = export(name)
    large, small = load_reduced(path, precision, photographs, device), masklight.load(model, device=device)
    photograph, (chip,) = min(photographs.iterdir()), data.stratified(images, 1)
    inputs = inputs_of(large, photograph)
    tensor = torch.from_numpy(inputs.chip.tensor.copy()).to(device)
    tasks = {
        "bare": functools.partial(resident_forwards(large, photograph), masks),
        "torch": functools.partial(plain_rise, network.to(device), tensor, large.predict(photograph).target, masks),
        "rise": functools.partial(large.explain, photograph, method="rise", masks=masks),
        "fast-mfpp": functools.partial(large.explain, photograph, method="fast-mfpp", masks=masks),
        "c-rise": functools.partial(small.explain, chip, method="c-rise"),
    }
    seconds = medians(tasks, rounds)
    rows = [
        ["rise, share of the bare rate", f"{seconds['bare'] / seconds['rise']:.2f}", "at least 0.9"],
        ["rise, × plain PyTorch's speed", f"{seconds['torch'] / seconds['rise']:.2f}", "at least 2"],
        ["fast-mfpp, s", f"{seconds['fast-mfpp']:.2f}", "at most 0.5"],
        [f"c-rise on {small.name}, ms", f"{1000 * seconds['c-rise']:.0f}", "at most 30"],
    ]
    show(f"{name} in {precision} on {device}, {masks:,} masks", ["", "measured", "target"], rows)


if __name__ == "__main__":
    main()
