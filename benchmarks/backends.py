"""A function and a PyTorch module beside their own bare forwards, and an endpoint with and without a delay."""

import functools
import importlib.util
import itertools
import tempfile
from pathlib import Path

import click
import numpy as np
import onnx
import onnxruntime as ort

import masklight
from benchmarks.support import data
from benchmarks.support.inputs import inputs_of
from benchmarks.support.tables import show
from benchmarks.support.timing import medians
from tests.endpoints import mlserver

MASKS = 2000
BATCHES = (4, 8, 16, 32, 64, 128)
DELAY = 0.02


@click.command(help=__doc__)
@data.model_option("mstar_alexnet")
@click.option("--rounds", default=9)
def main(model, rounds):
    file = masklight.load(model, device="cpu")
    spec = file.black_box.input
    image = np.random.default_rng(0).random((spec.height, spec.width, spec.channels), np.float32)
    tensor, keys = inputs_of(file, image).chip.tensor, {"size": (spec.height, spec.width), "channels": spec.channels}

    def explain(loaded):
        return functools.partial(loaded.explain, image, method="rise", masks=MASKS)

    rows = []
    for name, (source, forward) in sources(model, spec).items():
        batches = {size: np.repeat(tensor[None], size, axis=0) for size in BATCHES}
        bare = {size: functools.partial(run_bare, forward, batch) for size, batch in batches.items()}
        loaded = masklight.load(source, **keys)
        seconds = medians(bare | {"ours": explain(loaded)}, rounds)
        ours = seconds.pop("ours")
        rows.append(
            [
                name,
                loaded.black_box.network.pace.call_values // tensor.size,
                f"{ours:.2f}",
                f"{ours / min(seconds.values()):.2f}",
            ]
        )
    show(f"RISE with {MASKS:,} masks", ["model", "batch", "seconds", "× its fastest bare forwards"], rows)

    rows = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        mlserver(Path(scratch), Path(model).resolve(), tensor.shape, {"near": 0, "far": DELAY}) as urls,
    ):
        for protocol, url in urls.items():
            remote = {
                name: masklight.load(Path(scratch, "remote.toml"), endpoint=url.format(name))
                for name in ("near", "far")
            }
            seconds = medians({name: explain(loaded) for name, loaded in remote.items()}, rounds)
            rows.append([protocol, f"{seconds['near']:.2f}", f"{seconds['near'] / seconds['far']:.0%}"])
    show("MLServer", ["protocol", "seconds", f"as busy with {1000 * DELAY:g} ms of delay"], rows)


def run_bare(forward, batch):
    for start in range(0, MASKS, len(batch)):
        forward(batch[: MASKS - start])


def sources(path, spec):
    """For each kind: what is loaded, and its bare forward."""
    session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])

    def function(batch):
        return session.run(None, {spec.name: batch})[0]

    kinds = {"function": (function, function)}
    if importlib.util.find_spec("torch"):
        kinds |= {"module": with_forward(as_module(path)), "tiny module": with_forward(tiny_module(spec.channels))}
    return kinds


def with_forward(module):
    import torch

    module.eval()
    return module, torch.no_grad()(lambda batch: module(torch.from_numpy(batch)))


def as_module(path):
    """The layers of a plain chain of convolutions, with new weights."""
    from torch import nn

    graph, layers = onnx.load(path).graph, []
    shapes = {weights.name: weights.dims for weights in graph.initializer}
    plain = {"Relu": nn.ReLU, "Flatten": nn.Flatten, "GlobalAveragePool": lambda: nn.AdaptiveAvgPool2d(1)}
    for node in graph.node:
        given = {attribute.name: tuple(attribute.ints[:2]) for attribute in node.attribute}
        window = [given.get(key) for key in ("kernel_shape", "strides", "pads")]
        if node.op_type in ("Conv", "Gemm"):
            outputs, inputs = shapes[node.input[1]][:2]
            layers.append(nn.Conv2d(inputs, outputs, *window) if node.op_type == "Conv" else nn.Linear(inputs, outputs))
        else:
            layers.append(nn.MaxPool2d(*window) if node.op_type == "MaxPool" else plain[node.op_type]())
    return nn.Sequential(*layers)


def tiny_module(channels):
    """Three strided convolutions, so cheap that little else is left but what Masklight adds."""
    from torch import nn

    layers = []
    for narrow, wide in itertools.pairwise((channels, 16, 32, 64)):
        layers += [nn.Conv2d(narrow, wide, 3, 2), nn.BatchNorm2d(wide), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


if __name__ == "__main__":
    main()
