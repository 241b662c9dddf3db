"""Graphs in the forms that exporters give."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_dynamic, quantize_static
from scipy.special import expit, softmax
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC

import masklight
from masklight import InvalidInput, ModelError
from masklight_cli.demo.samples import MODEL
from tests import graphs
from tests.helpers import correlation, noise, peak

IMAGE = noise(24, 32, 3)
RISE = {"method": "rise", "masks": 300, "target": 1}


@pytest.mark.parametrize("kind", graphs.REWRITES)
@pytest.mark.parametrize("network", ["colour", "trained"])
def test_every_form_of_a_network_gives_the_same_map(network, kind, load, tank, tmp_path):
    graph, image = (graphs.cnn(), IMAGE) if network == "colour" else (onnx.load(MODEL), tank.pixels)
    expected = load(graph).explain(image, **RISE)
    found = masklight.load(graphs.save_rewritten(graph, kind, tmp_path), device="cpu").explain(image, **RISE)
    rounded = kind in ("uint8", "float16")
    assert correlation(found.saliency, expected.saliency) >= (0.99 if rounded else 0.99999)
    assert found.score == pytest.approx(expected.score, abs=5e-3 if rounded else 1e-5)


@pytest.mark.parametrize("opset", [7, 11, 13, 23])
def test_old_and_new_opsets_give_the_same_maps(opset, load):
    for options in (RISE, {"method": "grad-cam++"}):
        expected, found = (load(graphs.cnn(opset=n)).explain(IMAGE, **options).saliency for n in (17, opset))
        assert correlation(found, expected) > 0.9999


@pytest.mark.parametrize("shape", ["N,10,14", "10,14,1", "1,10,14,1", "N,1,10,14"])
def test_inputs_without_a_channel_or_batch_axis(shape, load):
    weights = np.zeros((140, 2))
    weights[2 * 14 + 11, 0] = 3
    body = "flat = Reshape(x, rows) y = MatMul(flat, weights)"
    model = load(graphs.graph(f"(float[{shape}] x) => (float[?,2] y)", body, rows=[-1, 140], weights=weights))
    assert peak(model.explain(np.ones((10, 14)), method="occlusion", patch=1).saliency) == (2, 11)


def test_a_model_of_any_size_takes_each_image_as_it_is(load):
    model = load(graphs.any_size())
    for size in ((9, 40), (33, 7), (1, 1)):
        assert model.explain(noise(*size), masks=20).saliency.shape == size


@pytest.mark.parametrize("channels", [2, 4])
def test_polarisation_stacks_keep_their_channels_apart(channels, load):
    weights = np.zeros((channels, 8, 8))
    weights[-1, 3, 5] = 1
    model = load(graphs.linear(weights), 'sar = {detect = "magnitude", clip = [0, 10]}')
    stack = np.ones((8, 8, channels)) * np.arange(1, channels + 1) * 1j
    found = model.explain(stack, method="occlusion", patch=1, target=0)
    assert (found.score, peak(found.saliency)) == (pytest.approx(channels / 10), (3, 5))
    with pytest.raises(InvalidInput, match=f"it has 1 channels, but the model takes {channels}"):
        model.predict(stack[..., 0])


@pytest.mark.parametrize(
    ("ending", "contract", "columns", "expected"),
    [
        ("Identity", "", 3, softmax([2, 1, -1])),
        ("Identity", 'output = "multilabel-logits"', 3, expit([2, 1, -1])),
        ("Sigmoid", "", 3, expit([2, 1, -1])),
        ("Identity", "", 1, expit([-2, 2])),
        ("Sigmoid", "", 1, expit([-2, 2])),
    ],
)
def test_kinds_of_output(ending, contract, columns, expected, load):
    weights = np.array([2, 1, -1])[:columns, None, None, None] * np.full((1, 8, 8), 1 / 64)
    model = load(graphs.affine(weights, np.zeros(columns), ending), contract)
    np.testing.assert_allclose(model.predict(np.ones((8, 8))).probabilities, expected, atol=1e-6)


def test_a_softmax_spelled_out_in_other_operators_is_recognised(load):
    body = "flat = Flatten(x) z = MatMul(flat, w) e = Exp(z) total = ReduceSum(e, axes) y = Div(e, total)"
    graph = graphs.graph("(float[N,1,8,8] x) => (float[N,2] y)", body, w=np.tile([1 / 64, 0], (64, 1)), axes=[1])
    assert load(graph).predict(np.ones((8, 8))).score == pytest.approx(expit(1))


def test_a_batch_1_graph_is_opened_up_only_where_rows_stay_apart(load, tmp_path):
    opened = masklight.load(graphs.save_rewritten(graphs.cnn(), "batch-1", tmp_path))
    assert opened.black_box.reasons["batch"].startswith("any size")

    body = "mean = ReduceMean(x) centred = Sub(x, mean) flat = Flatten(centred) y = MatMul(flat, w)"
    weights = np.random.default_rng(0).normal(size=(64, 2))
    mixing = load(graphs.graph("(float[1,1,8,8] x) => (float[1,2] y)", body, w=weights))
    assert mixing.black_box.reasons["batch"].startswith("one image at a time")
    image = noise(8, 8) / 255
    curve = mixing.evaluate(image, image, target=0, insertion_fill="zero").insertion_curve
    assert (curve[0], curve[-1]) == pytest.approx((0.5, softmax((image - image.mean()).ravel() @ weights)[0]), abs=1e-5)


class Calibration(CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": (noise(8, 3, 24, 32) / 255).astype(np.float32)}])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("static", [True, False])
def test_quantised_graphs(static, load, tmp_path):
    source, target = graphs.save(graphs.cnn(), tmp_path / "float.onnx"), tmp_path / "int8.onnx"
    if static:
        quantize_static(source, target, Calibration())
    else:
        quantize_dynamic(source, target, weight_type=QuantType.QUInt8)
    model = masklight.load(target, device="cpu")
    found = model.explain(IMAGE, **RISE)
    assert correlation(found.saliency, load(graphs.cnn()).explain(IMAGE, **RISE).saliency) > 0.95
    assert found.provenance.precision == "int8"
    assert model.black_box.network.one_at_a_time is not static
    with pytest.raises(InvalidInput, match="it is quantised"):
        model.explain(IMAGE, method="grad-cam")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator", [SVC(probability=True, random_state=0), RandomForestClassifier(20, random_state=0)]
)
def test_scikit_learn_models_with_a_zipmap(estimator, load):
    images = np.random.default_rng(0).random((90, 6, 6), np.float32) / 4
    for kind in range(3):
        images[kind::3, 2 * kind : 2 * kind + 2, 4:] += 0.7
    rows = images.reshape(90, -1)
    estimator.fit(rows, ["ant", "bee", "cow"] * 30)
    model = load(to_onnx(estimator, rows[:1], target_opset=17))
    np.testing.assert_allclose(model.predict(images[1]).probabilities, estimator.predict_proba(rows[1:2])[0], atol=5e-3)
    found = model.explain(images[1], method="rise", grid=4)
    row, column = peak(found.saliency)
    assert (found.label, row in (2, 3), column >= 4) == ("bee", True, True)


def test_predict_on_a_preprocessed_tensor_equals_bare_onnxruntime(load):
    tensor = np.random.default_rng(0).normal(0, 3, (1, 3, 24, 32)).astype(np.float32)
    session = onnxruntime.InferenceSession(graphs.cnn().SerializeToString(), providers=["CPUExecutionProvider"])
    (expected,) = session.run(None, {"x": tensor})[0]
    model = load(graphs.cnn(), 'mean = 0.4\nstd = 0.2\nchannels = "bgr"')
    for sent in (tensor, tensor[0]):
        np.testing.assert_array_equal(model.predict(sent, input="model").outputs, expected)


def test_a_second_input_takes_a_constant_from_the_contract(load):
    body = "flat = Flatten(x) z = MatMul(flat, w) y = Mul(z, gain)"
    graph = graphs.graph("(float[N,1,8,8] x, float[1] gain) => (float[N,2] y)", body, w=np.tile([1 / 64, 0], (64, 1)))
    with pytest.raises(ModelError, match=r"'x' float32\[\?, 1, 8, 8\], 'gain' float32\[1\].*extra_inputs"):
        load(graph)
    assert load(graph, "extra_inputs = {gain = 3}").predict(np.ones((8, 8))).score == pytest.approx(expit(3))


@pytest.mark.parametrize(
    ("signature", "body", "message"),
    [
        ("(float[N,1,8,8] x) => (float[N,1,8,8] y)", "y = Relu(x)", r"its outputs are 'y' float32\[\?, 1, 8, 8\]"),
        ("(int64[N,128] x) => (float[N,128] y)", "y = Cast<to = 1>(x)", r"its input is 'x' int64\[\?, 128\]"),
        ("(float[N,13] x) => (float[N,13] y)", "y = Relu(x)", "not an image classifier, as far as its input"),
        ("(float[N,1,8,8] x) => (float[N,64] y)", "y = Unheard(x)", "onnxruntime can't run model0.onnx.*Unheard"),
        ("(float[N,1,8,8] x) => (float[N,64] y, float[N,64] z)", "y = Flatten(x) z = Neg(y)", "output_name: say which"),
    ],
)
def test_what_is_no_classifier_is_refused_with_what_was_found(signature, body, message, load):
    with pytest.raises(ModelError, match=message):
        load(graphs.graph(signature, body))


def test_missing_or_changed_weights_files(tmp_path):
    path = graphs.save_rewritten(graphs.cnn(), "external-data", tmp_path)
    digest, weights = masklight.load(path).digest, tmp_path / "weights.bin"
    weights.write_bytes(bytes(4) + weights.read_bytes()[4:])
    with pytest.raises(masklight.DigestMismatch):
        masklight.load(path).predict(IMAGE, model_digest=digest)
    weights.unlink()
    with pytest.raises(ModelError, match=r"the weights file 'weights\.bin' is missing"):
        masklight.load(path)
