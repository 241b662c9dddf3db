"""The CUDA path. Tests that need a GPU skip without one; its batch shapes are also run on the CPU."""

import time
from collections import defaultdict

import numpy as np
import onnxruntime as ort
import pytest

import masklight
from masklight import DeviceError
from masklight.contract.classifier import load_classifier
from masklight.methods import METHODS
from masklight.runtime import device as devices
from masklight.runtime.device import Device, open_device
from masklight.runtime.renderer import Renderer
from masklight.runtime.workers import own_card
from masklight_cli.demo.samples import MODEL
from tests import graphs
from tests.helpers import correlation, noise

HAS_GPU = open_device("auto").name == "cuda"
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="CUDA doesn't run here")


@pytest.mark.skipif(HAS_GPU, reason="CUDA runs here")
def test_without_a_gpu_cuda_fails_loudly_and_auto_takes_the_cpu():
    with pytest.raises(DeviceError, match="CUDA doesn't run here"):
        masklight.load(MODEL, device="cuda")
    with pytest.raises(DeviceError, match="couldn't start CUDA"):
        Device("cuda", 1).open_sessions(graphs.cnn())  # onnxruntime alone would fall back in silence
    assert masklight.load(MODEL).predict(noise(64, 64)).provenance.device == "cpu"


def test_two_installed_runtimes_are_an_error_with_the_cure(tmp_path, monkeypatch):
    for name in ("onnxruntime", "onnxruntime_gpu"):
        (tmp_path / f"{name}-1.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(DeviceError, match=r"both installed.*pip uninstall"):
        devices.open_device.__wrapped__("cpu")


@pytest.mark.parametrize("method", METHODS)
def test_cudas_padded_batches_give_the_same_maps(method, simulated, tank):
    padding, gpu = Device("cpu", 2), Device("cuda", 2)
    padding.batch_size, padding.padded_size = gpu.batch_size, gpu.padded_size
    model = masklight.Model(load_classifier(MODEL, padding), simulated.limits)
    found, expected = (each.explain(tank.pixels, method=method, masks=70) for each in (model, simulated))
    assert correlation(found.saliency, expected.saliency) > 0.9999


@pytest.mark.parametrize("method", ["auto", "mfpp", "score-cam"])
def test_each_card_runs_its_own_sessions_and_the_map_is_the_same(method, simulated, tank, monkeypatch):
    model = masklight.Model(load_classifier(MODEL, Device("cpu", workers=6, cards=3)), simulated.limits)
    users, run = defaultdict(set), ort.InferenceSession.run_with_iobinding

    def watched(session, binding):
        users[session].add(own_card())
        time.sleep(0.005)  # so that no worker can take all the batches
        run(session, binding)

    expected = simulated.explain(tank.pixels, method=method, masks=600).saliency
    monkeypatch.setattr(ort.InferenceSession, "run_with_iobinding", watched)
    assert correlation(model.explain(tank.pixels, method=method, masks=600).saliency, expected) > 0.9999
    assert {tuple(cards) for cards in users.values()} == {(0,), (1,), (2,)}


def test_cuda_sees_three_batch_shapes():
    gpu = Device("cuda", 2)
    assert (gpu.batch_size(100 * 100), gpu.batch_size(3 * 224 * 224)) == (512, 128)
    assert {gpu.padded_size(images, 512) for images in range(1, 513)} == {1, 64, 512}


@needs_gpu
@pytest.mark.parametrize("method", METHODS)
def test_cuda_gives_the_cpus_maps_and_scores(method, simulated, tank):
    found, expected = (
        model.evaluate(tank.pixels, method=method, masks=600)
        for model in (masklight.load(MODEL, device="cuda"), simulated)
    )
    assert found.provenance.device == "cuda"
    assert correlation(found.explanation.saliency, expected.explanation.saliency) > 0.999
    assert found.overall == pytest.approx(expected.overall, abs=0.01)


@needs_gpu
@pytest.mark.parametrize("kind", graphs.REWRITES)
def test_every_form_of_a_network_runs_on_cuda(kind, tmp_path):
    path = graphs.save_rewritten(graphs.cnn(), kind, tmp_path)
    maps = (
        masklight.load(path, device=name).explain(noise(24, 32, 3), method="rise").saliency for name in ("cuda", "cpu")
    )
    assert correlation(*maps) > 0.99


@needs_gpu
def test_masked_images_stay_on_the_gpu(tank):
    model = masklight.load(MODEL, device="cuda")
    case, _ = model.open_case(tank.pixels, (), {})
    masks, classifier = METHODS["rise"].options().draw_masks(case), model.classifier
    renderer = Renderer(classifier.network.device, classifier.input, masks, case.chip.tensor, case.chip.tensor)
    assert renderer.render(np.arange(4)).device_name().lower() == "cuda"
