"""Reduced precision is used only where the contract asks, and only if the model stays the same."""

import numpy as np
import onnx
import pytest
from PIL import Image

import masklight
from masklight import ModelError
from masklight_cli.demo.samples import MODEL
from masklight_client import Client
from tests import graphs
from tests.helpers import command, correlation, noise

RISE = {"method": "rise", "masks": 200, "target": 0}
IMAGE = noise(24, 32, 3, seed=9)


def asking(precision, pattern="samples/*.png"):
    return f"precision = '{precision}'\ncalibration = '{pattern}'\n"


@pytest.fixture
def samples(tmp_path):
    folder = tmp_path / "samples"
    folder.mkdir()
    for seed in range(6):
        Image.fromarray(noise(24, 32, 3, seed=seed)).save(folder / f"{seed}.png")
    (folder / "._0.png").write_bytes(b"what macOS leaves on other file systems")
    return folder


@pytest.mark.parametrize("precision", ["int8", "float16"])
@pytest.mark.parametrize("kind", [kind for kind in graphs.REWRITES if kind not in ("float16", "float64")])
def test_every_form_of_a_network_gives_nearly_the_full_map(kind, precision, samples, load, tmp_path):
    path = graphs.save_rewritten(graphs.cnn(), kind, tmp_path, asking(precision))
    found, full = (model.explain(IMAGE, **RISE) for model in (masklight.load(path, device="cpu"), load(graphs.cnn())))
    assert (found.provenance.precision, full.provenance.precision) == (precision, "float32")
    assert correlation(found.saliency, full.saliency) > 0.98
    assert not np.array_equal(found.saliency, full.saliency)


@pytest.mark.parametrize("opset", [9, 11])
def test_an_old_graph_can_be_made_int8(opset, samples, load):
    assert load(graphs.cnn(opset=opset), asking("INT8", r"samples\*.png")).black_box.precision == "int8"


@pytest.mark.parametrize("precision", ["int8", "float16"])
def test_a_model_that_rounding_would_change_is_refused(precision, samples, load):
    drowned = graphs.graph(
        "(float[N,3,24,32] x) => (float[N,2] y)",
        "mixed = Conv(x, twins) flat = Flatten(mixed) y = MatMul(flat, dense)",
        twins=np.full((2, 3, 1, 1), 1000.0) + np.array([0, 0.2])[:, None, None, None],  # only their difference counts
        dense=np.kron([[-1], [1]], np.random.default_rng(0).normal(0, 0.3, (24 * 32, 2))),
    )
    assert load(drowned, asking("float32")).black_box.precision == "float32"
    with pytest.raises(ModelError, match=f"in {precision}, model1 is another model: its log-odds under masks are off"):
        load(drowned, asking(precision))


@pytest.mark.parametrize(
    ("contract", "message"),
    [
        ("precision = 'int8'", "calibration: precision needs a pattern for at least 4 typical images"),
        (asking("float16", "samples/[01].png"), r"'samples/\[01\].png' matches 2"),
        (asking("int8", "samples/*"), "calibration: notes.txt: "),
        (asking("int4"), "precision: "),
    ],
)
def test_a_contract_that_cannot_be_checked_names_the_cause(contract, message, samples, load):
    (samples / "notes.txt").write_text("not an image")
    with pytest.raises(ModelError, match=message):
        load(graphs.cnn(), contract)


def test_only_float32_is_reduced(samples, tmp_path):
    with pytest.raises(ModelError, match="is float16, and only float32 can be made int8"):
        masklight.load(graphs.save_rewritten(graphs.cnn(), "float16", tmp_path, asking("int8")))


def test_a_server_and_inspect_report_the_precision(start_server, tank, tmp_path):
    for turns in range(4):
        np.save(tmp_path / f"{turns}.npy", np.rot90(tank.pixels, turns))
    contract = asking("int8", "*.npy") + MODEL.with_suffix(".toml").read_text()
    path = graphs.save(onnx.load(MODEL), tmp_path / "quick.onnx", contract)
    with Client(start_server(tmp_path).address) as client:
        assert client.explain("quick", tank.pixels).provenance.precision == "int8"
    assert "precision: its log-odds under masks are off by" in command(["inspect", str(path)])


@pytest.mark.parametrize(
    ("eight_bits", "seven_bits", "taken"),
    [((0.06, 0.01), (0.02, 0.01), "2.0%"), ((0.01, 0.01), (0.02, 0.01), "1.0%"), ((0.01, 0.2), (0.02, 0.01), "2.0%")],
)
def test_the_truer_of_the_int8_forms_that_pass_is_taken(eight_bits, seven_bits, taken, samples, load, monkeypatch):
    disagreements = iter([eight_bits, seven_bits])
    monkeypatch.setattr("masklight.backends.onnx.precision._disagreement", lambda *_: next(disagreements))
    assert f"off by {taken}" in load(graphs.cnn(), asking("int8")).black_box.reasons["precision"]
