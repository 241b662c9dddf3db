"""The CUDA path. Tests that need a GPU skip without one; its batch shapes are also run on the CPU."""

import ctypes
import math
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import masklight
from benchmarks import gpu_targets
from benchmarks.support import networks
from masklight import DeviceError, ModelError
from masklight.backends.onnx.backend import load_graph
from masklight.backends.onnx.reduction import in_float16
from masklight.core.workers import own_card
from masklight.devices import device as devices
from masklight.devices.device import Device, open_device
from masklight.devices.nvidia import card_memories
from masklight.methods import METHODS
from masklight.perturbations.renderer import Renderer
from masklight_cli.demo.samples import MODEL
from tests import graphs
from tests.helpers import FOR_CLASSIFIERS, correlation, inputs_of, noise, program

HAS_GPU = open_device("auto").name == "cuda"
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="CUDA doesn't run here")


@pytest.mark.skipif(HAS_GPU, reason="CUDA runs here")
def test_without_a_gpu_cuda_fails_loudly_and_auto_takes_the_cpu():
    with pytest.raises(DeviceError, match="CUDA doesn't run here"):
        masklight.load(MODEL, device="cuda")
    with pytest.raises(DeviceError, match="couldn't start CUDA"):
        Device("cuda", 1).open_sessions(graphs.cnn())  # onnxruntime alone would fall back in silence
    assert masklight.load(MODEL).predict(noise(64, 64)).provenance.device == "cpu"


@pytest.fixture
def driver(tmp_path):
    """Builds a stand-in for NVIDIA's library, with two cards."""

    def build(version):
        (tmp_path / "driver.c").write_text(f"""
            int cuInit(unsigned flags) {{ return 0; }}
            int cuDeviceGetCount(int *count) {{ *count = 2; return 0; }}
            int cuDriverGetVersion(int *version) {{ *version = {version}; return 0; }}
            int cuDeviceGet(int *card, int index) {{ *card = index; return 0; }}
            int cuDeviceTotalMem_v2(unsigned long *bytes, int card) {{ *bytes = (card + 1L) << 34; return 0; }}""")
        subprocess.run([program("cc"), "-shared", "-o", tmp_path / f"{version}.so", tmp_path / "driver.c"], check=True)
        return ctypes.CDLL(tmp_path / f"{version}.so")

    return build


def test_a_driver_that_is_too_old_is_named(driver):
    assert card_memories(driver(13000)) == [2**34, 2**35]
    with pytest.raises(DeviceError, match=r"goes up to CUDA 12\.8, and onnxruntime needs 13; install driver 580"):
        card_memories(driver(12080))


def test_the_cpus_onnxruntime_is_an_error_only_where_cuda_is_wanted(driver, tmp_path, monkeypatch):
    for name in ("onnxruntime", "onnxruntime_gpu"):
        (tmp_path / f"{name}-1.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(devices, "nvidia_driver", lambda: driver(13000))
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["CPUExecutionProvider"])
    assert devices.open_device.__wrapped__("cpu").name == "cpu"
    with pytest.raises(DeviceError, match=r"the CPU's onnxruntime is installed.*pip uninstall"):
        devices.open_device.__wrapped__("cuda")


@pytest.fixture
def with_cudas_batches(simulated):
    padding, gpu = Device("cpu", 2, batch_memory=2**33), Device("cuda", 2)
    for rule in ("batch_size", "padded_size", "shared_batch_size"):
        setattr(padding, rule, getattr(gpu, rule))
    return masklight.Model(load_graph(MODEL, padding), simulated.limits)


@pytest.mark.parametrize("method", FOR_CLASSIFIERS)
def test_cudas_padded_batches_give_the_same_maps(method, with_cudas_batches, simulated, tank):
    found, expected = (each.explain(tank.pixels, method=method, masks=70) for each in (with_cudas_batches, simulated))
    assert correlation(found.saliency, expected.saliency) > 0.9999


@pytest.mark.parametrize("method", ["auto", "mfpp", "score-cam"])
def test_each_card_runs_its_own_sessions_and_the_map_is_the_same(method, simulated, tank, monkeypatch):
    model = masklight.Model(load_graph(MODEL, Device("cpu", workers=6, cards=3)), simulated.limits)
    users, run = defaultdict(set), ort.InferenceSession.run_with_iobinding

    def watched(session, *arguments):
        users[session].add(own_card())
        time.sleep(0.005)  # so that no worker can take all the batches
        run(session, *arguments)

    expected = simulated.explain(tank.pixels, method=method, masks=600).saliency
    monkeypatch.setattr(ort.InferenceSession, "run_with_iobinding", watched)
    assert correlation(model.explain(tank.pixels, method=method, masks=600).saliency, expected) > 0.9999
    assert {tuple(cards) for cards in users.values()} == {(0,), (1,), (2,)}


def test_cuda_sees_few_batch_shapes_and_pads_little(with_cudas_batches, tank):
    gpu = Device("cuda", 2)
    assert (gpu.batch_size(100 * 100), gpu.batch_size(3 * 224 * 224)) == (512, 128)
    sizes = np.array([gpu.padded_size(images, 512) for images in range(1, 513)])
    assert (len(set(sizes)), (sizes / np.arange(1, 513)).min(), (sizes / np.arange(1, 513)).max() < 1.125) == (
        56,
        1,
        True,
    )
    found = with_cudas_batches.explain(tank.pixels)
    assert (found.forwards, with_cudas_batches.evaluate(tank.pixels, found.saliency, target=0).forwards) == (217, 227)


@pytest.mark.parametrize("method", ["auto", "rise", "score-cam"])
def test_no_input_is_left_to_iobindings_asynchronous_copy(method, simulated, tank, monkeypatch):
    monkeypatch.delattr(ort.IOBinding, "bind_cpu_input")
    assert simulated.evaluate(tank.pixels, method=method, masks=40, segment=True, steps=2).explanation.informative


def test_float16_keeps_its_tensor_cores_and_its_batches(load, tmp_path):
    half = in_float16(onnx.load(MODEL), tmp_path)  # with float32 inputs and outputs
    gpu = Device("cuda", 2)
    assert [gpu.provider(graph, 0)[1]["use_tf32"] for graph in (onnx.load(MODEL), half)] == ["0", "1"]
    # As on a GPU, its scores move by float16's rounding with the size of the batch.
    body = """f = Flatten(x) z = MatMul(f, w) n = Shape<end = 1>(x) size = Cast<to = 1>(n) step = Cast<to = 1>(tiny)
              drift = Mul(size, step) y = Add(z, drift)"""
    for dtype, batches in ((np.float16, "any size"), (np.float32, "one image at a time")):
        graph = graphs.graph("(float[N,1,8,8] x) => (float[N,2] y)", body, w=np.eye(64, 2) * 3)
        graph.graph.initializer.append(onnx.numpy_helper.from_array(np.array(1e-3, dtype), "tiny"))
        assert load(graph).black_box.reasons["batch"].startswith(batches)


def batch_sizes(model, monkeypatch, most=np.inf):
    """Those that the model runs for 300 masks, if more than `most` images run out of memory."""
    sizes, run = [], ort.InferenceSession.run_with_iobinding

    def limited(session, binding, *options):
        run(session, binding, *options)
        if session in model.black_box.network.sessions.all:
            sizes.append(binding.get_outputs()[0].shape()[0])
            if sizes[-1] > most:
                raise RuntimeError("Failed to allocate memory for requested buffer of size 1342177280")

    with monkeypatch.context() as patch:
        patch.setattr(ort.InferenceSession, "run_with_iobinding", limited)
        return model.explain(noise(64, 64), method="rise", masks=300).saliency, sizes


def test_the_batch_size_follows_the_activations_and_the_contract(load, simulated, monkeypatch):
    activations = simulated.black_box.footprint.activation_bytes((64, 64))
    tight = masklight.Model(load_graph(MODEL, Device("cpu", 2, batch_memory=6 * activations)), simulated.limits)
    assert 1 < max(batch_sizes(tight, monkeypatch)[1]) < 6
    assert max(batch_sizes(load(onnx.load(MODEL), "batch_size = 50"), monkeypatch)[1]) <= 50
    assert max(batch_sizes(load(onnx.load(MODEL), "batch_size = 3"), monkeypatch)[1]) == 3


def test_a_batch_that_runs_out_of_memory_is_halved_for_good(load, monkeypatch):
    model = load(onnx.load(MODEL), "batch_size = 16")
    expected, _ = batch_sizes(model, monkeypatch)
    found, sizes = batch_sizes(model, monkeypatch, most=5)
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert (max(sizes) > 5, max(batch_sizes(model, monkeypatch)[1]) <= 5) == (True, True)
    with pytest.raises(ModelError, match="the device ran out of memory"):
        batch_sizes(model, monkeypatch, most=0)


def test_the_gpu_check_passes_on_the_cpu_and_fails_where_cuda_is_missing(tmp_path):
    check = [sys.executable, "-m", "benchmarks.gpu_check", "--seconds=1", "--rounds=1", "--masks=0"]
    check.append(f"--out={tmp_path}/table.md")
    subprocess.run([*check, "--device=cpu"], check=True, cwd=Path(__file__).parents[1])
    assert "0 of 31 checks failed" in (tmp_path / "table.md").read_text()
    assert subprocess.run(check, cwd=Path(__file__).parents[1]).returncode == (0 if HAS_GPU else 1)


def test_the_aims_for_a_gpu_are_measured_through_the_sdk(simulated, tank, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_targets, "pytorch_rise", lambda *_: None)
    layers = networks.Layers()
    small = layers.classifier("3,32,32", layers.rectified("x0", 3, 8, 3), 8, 10)
    load, pytorch, mfpp, c_rise = (
        row[1] for row in gpu_targets.measure_targets(small, simulated, tank.pixels, tmp_path, 50, 1)
    )
    assert pytorch == "needs the extra [torch]"
    assert all(math.isfinite(float(figure)) for figure in (load, mfpp, c_rise))


def test_the_resnet_that_is_timed_has_the_weights_of_a_resnet50():
    weights = sum(math.prod(each.dims) for each in networks.resnet50().graph.initializer)
    assert weights == 25_557_032 - 26_560 - 1000  # torchvision's, less the batch norms' scales and the last bias


@needs_gpu
@pytest.mark.parametrize("method", FOR_CLASSIFIERS)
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
    inputs = inputs_of(model, tank.pixels)
    masks, classifier = METHODS["rise"].options().draw_masks(inputs), model.black_box
    renderer = Renderer(classifier.network.device, classifier.input, masks, inputs.chip.tensor, inputs.chip.tensor)
    assert renderer.render(np.arange(4)).device_name().lower() == "cuda"
