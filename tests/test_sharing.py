"""Concurrent calls share batches."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import masklight
from masklight import ModelError
from masklight.backends.onnx.network import OnnxNetwork
from masklight.devices.device import Device
from tests import graphs
from tests.helpers import noise, workers_held
from tests.processes import wait_until


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch that an ONNX model runs."""
    sizes, run = [], OnnxNetwork.run_rendered
    monkeypatch.setattr(
        OnnxNetwork, "run_rendered", lambda self, batch: sizes.append(batch.shape()[0]) or run(self, batch)
    )
    return sizes


def queued_together(model, calls):
    """Each call's future. Their first masked batches all wait before any runs."""
    workers, held = model.black_box.network.workers, workers_held(model)
    with ThreadPoolExecutor(len(calls) + 1) as threads:
        arrived = threading.Barrier(len(calls) + 1, held.__enter__)
        futures = [threads.submit(call, lambda done, _: done == 1 and arrived.wait()) for call in calls]
        arrived.wait()
        wait_until(lambda: workers.waiting >= len(calls) and workers.longest_running > 0.2)
        held.__exit__(None, None, None)
    return futures


@pytest.mark.parametrize("kind", ["original", "uint8", "nhwc"])
@pytest.mark.parametrize("padded", [False, True])
def test_waiting_batches_run_as_one_and_each_map_is_unchanged(kind, padded, batches, monkeypatch, tmp_path):
    model = masklight.load(graphs.save_rewritten(graphs.cnn(), kind, tmp_path, "batch_size = 128"), device="cpu")
    options = [
        {"image": noise(24, 32, 3, seed=n), "method": method, "masks": 13}
        for n, method in enumerate(["auto", "rise"] * 3)
    ]
    expected = [model.explain(**each).saliency for each in options]
    if padded:  # as on a GPU
        monkeypatch.setattr(Device, "padded_size", lambda self, images, most: images + 3 * (images > 13))
    found = queued_together(
        model, [lambda progress, each=each: model.explain(**each, progress=progress) for each in options]
    )
    for future, saliency in zip(found, expected, strict=True):
        np.testing.assert_allclose(future.result().saliency, saliency, atol=1e-4 * np.abs(saliency).max())
    assert max(batches) > 2 * 13


def test_one_calls_failure_spares_the_others_in_its_batch(load, batches):
    model = load(graphs.affine(np.ones((2, 1, 8, 8)), [-1e-3, 1], "Log"), 'output = "logits"')  # NaN for a black image

    def call(fill):
        options = {"method": "rise", "masks": 9, "grid": 1, "keep_probability": 0.001, "fill": fill}
        return lambda progress: model.explain(np.full((8, 8), 0.5), **options, progress=progress)

    bad, *good = queued_together(model, [call("zero"), *[call("blur")] * 5])
    assert isinstance(bad.exception(), ModelError)
    assert [each.result().forwards for each in good] == [10] * 5
    assert max(batches) > 9
