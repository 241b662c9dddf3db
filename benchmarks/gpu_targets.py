"""The speed aims for an H100, through the SDK: the bare rate, a plain PyTorch RISE, Fast-MFPP, and C-RISE on a chip."""

import functools
import importlib.util

import numpy as np
from PIL import Image

import masklight
from benchmarks.precision import load_reduced
from benchmarks.support.resident import resident_forwards
from benchmarks.support.timing import medians
from masklight_cli.demo.server import privately_served
from tests import graphs

CALLERS = 4
GRID, BATCH = 8, 128


def plain_rise(network, image, target, masks):
    """With PyTorch's own defaults, and all of it on the image's device."""
    import torch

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


def pytorch_rise(device, masks):
    """A function that runs it on ResNet-50, or None without a PyTorch that runs on this device."""
    if not importlib.util.find_spec("torchvision"):
        return None
    import torch
    import torchvision

    if device == "cuda" and not torch.cuda.is_available():
        return None
    network = torchvision.models.resnet50().eval().to(device)
    return functools.partial(
        torch.inference_mode()(plain_rise), network, torch.rand(3, 224, 224, device=device), 0, masks
    )


def pictures(folder):
    """Smooth patches of colour, in place of photographs."""
    folder.mkdir()
    for number, colours in enumerate(np.random.default_rng(0).integers(256, size=(CALLERS, 9, 12, 3), dtype=np.uint8)):
        Image.fromarray(colours).resize((500, 375)).save(folder / f"{number}.jpg")
    return sorted(folder.iterdir())


def measure_targets(resnet50, for_chips, chip, folder, masks, rounds):
    """Rows of what is measured, its figure and its aim. `resnet50` is a graph, and `for_chips` a loaded model."""
    device, images = for_chips.device, pictures(folder / "pictures")
    path = graphs.save(resnet50, folder / "resnet50.onnx", 'fit = "resize"')
    full, half = masklight.load(path, device=device), load_reduced(path, "float16", folder / "pictures", device)
    with privately_served(full) as large, privately_served(half) as halved, privately_served(for_chips) as small:
        tasks = {
            "bare": functools.partial(resident_forwards(full, images[0]), CALLERS * masks),
            "load": functools.partial(large.explain_many, images, concurrency=CALLERS, method="rise", masks=masks),
            "rise": functools.partial(large.explain, images[0], method="rise", masks=masks),
            "torch": pytorch_rise(device, masks),
            "fast-mfpp": functools.partial(halved.explain, images[0], method="fast-mfpp", masks=masks),
            "c-rise": functools.partial(small.explain, chip, method="c-rise"),
        }
        if failures := [each for each in tasks["load"]() if isinstance(each, Exception)]:
            raise failures[0]  # a refused call would pass for a fast one
        seconds = medians({name: task for name, task in tasks.items() if task}, rounds)
    speed_up = f"{seconds['torch'] / seconds['rise']:.2f}" if tasks["torch"] else "needs the extra [torch]"
    return [
        [f"share of ResNet-50's bare rate, {CALLERS} callers", f"{seconds['bare'] / seconds['load']:.2f}", "≥ 0.9"],
        ["rise on ResNet-50, × plain PyTorch's speed", speed_up, "≥ 2"],
        [f"fast-mfpp on ResNet-50 in float16, {masks:,} masks, s", f"{seconds['fast-mfpp']:.2f}", "≤ 0.5"],
        ["c-rise on a chip, ms", f"{1000 * seconds['c-rise']:.0f}", "≤ 30"],
    ]
