"""Where a call's time goes: by phase, with the model stubbed out, and in a cold command."""

import contextlib
import functools
import pkgutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import click
import numpy as np

import masklight
from benchmarks.support import data
from benchmarks.support.tables import show
from benchmarks.support.timing import medians, served
from masklight.core.blas import one_blas_thread
from masklight_cli.demo.server import privately_served
from masklight_client import Client
from tests import graphs
from tests.processes import MASKLIGHT

PHASES = {
    "decoding": ["masklight.running.inputs.prepare_chip"],
    "what stands out": ["masklight.images.chip.survey"],
    "fragments": ["masklight.methods.auto.fragments_of", "masklight.methods.auto.split"],
    "fill": ["masklight.methods.auto._fill"],
    "masks": ["masklight.methods.auto._draw"],
    "rendering": [
        "masklight.perturbations.renderer.Renderer.__init__",
        "masklight.perturbations.renderer.Renderer.render",
    ],
    "forwards": ["masklight.backends.onnx.network.OnnxNetwork.run"],
    "regression": ["masklight.methods.auto._effects", "masklight.methods.auto.FragmentEffects"],
    "the map": ["masklight.methods.auto.spread_over", "masklight.calls.explain._explanation"],
    "protobuf": [
        *("masklight_client.requests.explain_request", "masklight_client.calls.decode"),
        *("masklight_server.convert.explain_arguments", "masklight_server.service._explain_response"),
    ],
}
BARE_SCRIPT = """import sys, numpy, onnxruntime, PIL.Image
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
chip = numpy.asarray(PIL.Image.open(sys.argv[2]), "float32")[None, None, :100, :100] / 255
for size in [1, *[20] * 10, 16]:
    session.run(None, {session.get_inputs()[0].name: chip.repeat(size, 0)})"""


class Stopwatch:
    """Adds up each phase's processor time over all threads, without that of the phases within it."""

    def __init__(self):
        self.seconds, self._within = Counter(), threading.local()

    def timed(self, phase, function):
        def wrapper(*arguments, **keywords):
            outer, self._within.seconds = getattr(self._within, "seconds", 0), 0
            started = time.thread_time()
            try:
                return function(*arguments, **keywords)
            finally:
                taken = time.thread_time() - started
                self.seconds[phase] += taken - self._within.seconds
                self._within.seconds = outer + taken

        return wrapper


@click.group(help=__doc__)
def main():
    pass


@main.command()
@data.model_option("mstar_gapnet")
@data.images_option
@click.option("--chips", default=100)
def profile(model, images, chips):
    """`auto` through the SDK, with the server in this process."""
    sample, watch = data.stratified(images, chips), Stopwatch()
    with contextlib.ExitStack() as stack, one_blas_thread():
        remote = stack.enter_context(privately_served(masklight.load(model, device="cpu")))
        remote.explain(sample[0])
        for phase, names in PHASES.items():
            for name in names:
                stack.enter_context(mock.patch(name, watch.timed(phase, pkgutil.resolve_name(name))))
        started = time.process_time()
        for chip in sample:
            remote.explain(chip)
        whole = time.process_time() - started
    seconds = {phase: watch.seconds[phase] for phase in PHASES} | {
        "scheduling, gRPC and all else": whole - watch.seconds.total()
    }
    rows = [[phase, f"{1000 * each / chips:.1f}", f"{each / whole:.0%}"] for phase, each in seconds.items()]
    show(f"{model.stem}, processor time of a call", ["phase", "ms", "share"], rows)


@main.command()
@data.images_option
@click.option("--calls", default=400)
def host(images, calls):
    """`auto` calls a second, on a model that reads only 100 pixels. The client shares the cores."""
    body = "few = MaxPool<kernel_shape = [1, 1], strides = [10, 10]>(x) flat = Flatten(few) y = MatMul(flat, dense)"
    stub = graphs.graph(
        "(float[N,1,100,100] x) => (float[N,10] y)", body, dense=np.random.default_rng(0).normal(size=(100, 10))
    )
    sample, rows = data.stratified(images, calls), []
    with tempfile.TemporaryDirectory() as folder:
        graphs.save(stub, Path(folder, "stub.onnx"), 'fit = "center-crop"')
        for processes in (1, 2):
            options = ("--device", "cpu", "--processes", str(processes))
            with served(folder, *options) as (server, _), Client(server.address, connections=16) as client:
                work = functools.partial(client.explain_many, "stub", sample, concurrency=4 * processes)
                rows.append([processes, f"{calls / medians({'calls': work}, 3)['calls']:.0f}"])
    show("With the model stubbed out", ["processes", "calls a second"], rows)


@main.command()
@data.model_option("mstar_alexnet")
@data.images_option
@click.option("--rounds", default=9)
def cold(model, images, rounds):
    """A whole `masklight explain`, beside a script that only loads the model and runs as many forwards."""
    (chip,) = data.stratified(images, 1)
    lines = {
        "bare script": [sys.executable, "-c", BARE_SCRIPT, model, chip],
        "masklight explain": [*MASKLIGHT, "explain", chip, "--model", model],
    }
    tasks = {
        name: functools.partial(subprocess.run, line, check=True, capture_output=True) for name, line in lines.items()
    }
    seconds = medians(tasks, rounds)
    rows = [[name, f"{each:.2f}", f"{each / seconds['bare script']:.1f}"] for name, each in seconds.items()]
    show(model.stem, ["", "seconds", "× the script"], rows)


if __name__ == "__main__":
    main()
