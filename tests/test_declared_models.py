"""What a model file declares is honoured, and what it leaves in doubt is refused."""

import numpy as np
import onnx
import pytest
from PIL import Image
from scipy.special import expit, logit, softmax

from masklight import InvalidInput, ModelError
from masklight.backends.onnx.graph import stored_bytes
from tests import graphs
from tests.helpers import inputs_of, noise

COLOUR = np.array([[[255, 51, 0]]], np.uint8)
WHITE = np.ones((8, 8))
MEAN = np.full((64, 1), 1 / 64)


def echo(**metadata):
    """Returns the three values that it gets."""
    model = graphs.affine(np.eye(3).reshape(3, 3, 1, 1), np.zeros(3))
    onnx.helper.set_model_props(model, metadata)
    for dim, name in zip(
        model.graph.input[0].type.tensor_type.shape.dim, ["BATCH", "CHANNEL", "FEATURE", "FEATURE"], strict=True
    ):
        dim.denotation = f"DATA_{name}"
    return model


def on_the_mean(body, columns, **weights):
    """`body` makes y from m, the image's mean as one column."""
    signature = f"(float[N,1,8,8] x) => (float[N,{columns}] y)"
    return graphs.graph(signature, f"flat = Flatten(x) m = MatMul(flat, mean) {body}", mean=MEAN, **weights)


@pytest.mark.parametrize(
    ("metadata", "contract", "expected"),
    [
        ({}, "", [1, 0.2, 0]),
        ({"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "NominalRange_0_255"}, "", [0, 51, 255]),
        ({"image.nominalpixelrange": "NORMALIZED_1_1"}, "", [1, -0.6, -1]),
        ({"Image.NominalPixelRange": "NominalRange_16_235"}, "", [235, 59.8, 16]),
        ({"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "Normalized_1_1"}, "std = 2", [0, 0.1, 0.5]),
        ({"Image.NominalPixelRange": "NominalRange_0_255"}, "mean = 120\nstd = 60", [2.25, -1.15, -2]),
        ({"Image.NominalPixelRange": "NominalRange_0_255"}, "mean = 0.5\nstd = 0.5", [1, -0.6, -1]),
    ],
)
def test_onnxs_image_metadata_fills_in_what_the_contract_leaves_out(metadata, contract, expected, load):
    np.testing.assert_allclose(load(echo(**metadata), contract).predict(COLOUR).outputs, expected, atol=1e-4)


def test_ultralytics_names_and_fit(load):
    metadata = {"task": "classify", "imgsz": "[1, 1]", "names": "{2: 'oil rig', 0: 'sea', 1: \"o'er\"}"}
    model = load(echo(**metadata))
    assert (model.labels, model.black_box.contract["fit"]) == (["sea", "o'er", "oil rig"], "resize-crop")
    assert load(echo(**metadata), "labels = ['a', 'b', 'c']").labels == ["a", "b", "c"]
    with pytest.raises(ModelError, match="labels: can't read the names in the model's metadata"):
        load(echo(**metadata | {"names": "sea, ship"}))
    assert load(echo(names="cat,dog,bird")).labels == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("first", "constant", "expected"),
    [
        ("u = Mul(x, k)", 1 / 255, 0.2),
        ("u = Div(x, k)", 255.0, 0.2),
        ("c = Sub(x, k) u = Div(c, k)", 127.5, -0.6),
        ("c = Cast<to = 1>(k) i = Identity(c) u = Div(x, i)", 255, 0.2),
        ("c = Clip(x, , k) u = Div(c, k)", 255.0, 0.2),
        ("u = Div(x, k)", np.full((8, 8), 255.0), 0.2),
        ("c = Div(x, k) u = Mul(c, k)", 255.0, 0.2),
        ("c = Div(x, k) s = Constant<value = float {0.01}>() u = Div(c, s)", 255.0, 20),
    ],
)
def test_a_graph_that_rescales_pixels_itself_gets_them_unscaled(first, constant, expected, load):
    body = f"{first} flat = Flatten(u) y = MatMul(flat, mean)"
    graph = graphs.graph("(float[N,1,8,8] x) => (float[N,1] y)", body, k=constant, mean=MEAN)
    assert load(graph).predict(WHITE / 5).outputs == pytest.approx([expected])


@pytest.mark.parametrize(
    ("first", "constant"),
    [
        ("u = Sub(x, k)", 117.0),
        ("u = Sub(x, k)", np.linspace(0, 234, 64).reshape(8, 8)),
        ("u = BatchNormalization(x, one, zero, k, one)", [117.0]),
    ],
)
def test_a_graph_that_subtracts_a_large_mean_must_state_its_scale(first, constant, load):
    body = f"{first} flat = Flatten(u) y = MatMul(flat, mean)"
    graph = graphs.graph("(float[N,1,8,8] x) => (float[N,1] y)", body, k=constant, mean=MEAN, one=[1.0], zero=[0.0])
    with pytest.raises(ModelError, match="scale: the graph begins with 1 × input -117"):
        load(graph)
    assert load(graph, "scale = 255").predict(WHITE).outputs == pytest.approx([138], rel=1e-4)


def test_a_contract_with_a_large_mean_must_state_its_scale(load):
    with pytest.raises(ModelError, match="scale: mean and std don't suit pixels"):
        load(echo(), "mean = 120\nstd = 60")


@pytest.mark.parametrize("declared", ["Normalized_0_1", "Normalized_1_1"])
def test_a_uint8_input_gets_bytes_whatever_range_they_stand_for(declared, load):
    body = "c = Cast<to = 1>(x) flat = Flatten(c) y = MatMul(flat, mean)"
    graph = graphs.graph("(uint8[N,1,8,8] x) => (float[N,1] y)", body, mean=MEAN)
    onnx.helper.set_model_props(graph, {"Image.NominalPixelRange": declared})
    assert load(graph).predict(WHITE / 5).outputs == pytest.approx([51])


def test_a_load_is_sized_by_the_files_that_the_graph_names(tmp_path):
    path = graphs.save_rewritten(graphs.cnn(), "external-data", tmp_path)
    path.with_suffix(".onnx.bak").write_bytes(bytes(100))
    assert stored_bytes(path) == path.stat().st_size + (tmp_path / "weights.bin").stat().st_size


@pytest.mark.parametrize("shape", ["1,64,1", "N,1,64", "N,64,1,1"])
def test_a_flat_input_with_axes_of_length_1(shape, load):
    weights = np.random.default_rng(0).normal(size=(64, 2))
    graph = graphs.graph(f"(float[{shape}] x) => (float[?,2] y)", "f = Flatten(x) y = MatMul(f, w)", w=weights)
    with pytest.raises(ModelError, match=r"size: .* could be a flattened image or a single line"):
        load(graph)
    found = load(graph, "size = [4, 16]").predict(noise(4, 16)).outputs
    np.testing.assert_allclose(found, noise(4, 16).ravel() / 255 @ weights, atol=1e-5)


def test_a_graph_of_free_size_needs_size_for_a_fit_or_if_it_takes_only_one(load):
    with pytest.raises(ModelError, match="fit: the model declares no size to resize images to; set size"):
        load(graphs.any_size(), 'fit = "resize"')
    graph = graphs.graph("(float[N,1,H,W] x) => (float[N,2] y)", "f = Flatten(x) y = MatMul(f, w)", w=np.eye(784, 2))
    with pytest.raises(
        ModelError, match="it ran at 28×28, and this image is 30×40; if it takes one size only, set size"
    ):
        load(graph).predict(noise(30, 40))


@pytest.mark.parametrize("size", [(375, 500), (501, 333), (20, 31)])
@pytest.mark.parametrize("short_side", [32, 37])
def test_resize_crop_scales_the_short_side_and_then_crops(size, short_side, load):
    image = noise(*size).astype(np.float32) / 255
    height, width = (short_side * side // min(size) for side in size)
    top, left = round((height - 32) / 2), round((width - 32) / 2)
    expected = np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))
    model = load(graphs.cnn(1, (32, 32)), f'fit = "resize-crop"\nshort_side = {short_side}')
    chip = inputs_of(model, image).chip
    np.testing.assert_allclose(chip.tensor[0], expected[top : top + 32, left : left + 32], atol=1e-4)
    assert chip.placement.seen.size == pytest.approx((32 * size[0] / height, 32 * size[1] / width), abs=1)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("p = Softmax(z) q = Softmax(n) y = Concat<axis = 1>(p, q)", [*softmax([2, 1]), *softmax([-2, -1])]),
        ("p = LogSoftmax(z) q = LogSoftmax(n) y = Concat<axis = 1>(p, q)", [*softmax([2, 1]), *softmax([-2, -1])]),
        ("p = Sigmoid(z) q = Sigmoid(n) y = Concat<axis = 1>(p, q)", expit([2, 1, -2, -1])),
        ("p = Sigmoid(z) q = Sigmoid(w) s = Add(p, p) y = Mul(s, half)", expit([2, 1])),
        ("p = Sigmoid(z) q = Sigmoid(n) y = Min(p, q)", expit([-2, -1])),
        ("e = Exp(n) d = Add(e, one) y = Reciprocal(d)", expit([2, 1])),
    ],
)
def test_probabilities_of_several_heads_are_not_taken_for_logits(ending, expected, load):
    graph = on_the_mean(f"z = MatMul(m, w) n = Neg(z) {ending}", len(expected), w=[[2.0, 1]], half=0.5, one=1.0)
    np.testing.assert_allclose(load(graph).predict(WHITE).probabilities, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("p = Sigmoid(m) q = Sub(one, p) y = Concat<axis = 1>(q, p)", expit([-1, 1])),
        ("p = Sigmoid(m) n = Neg(p) q = Add(n, one) y = Concat<axis = 1>(q, p)", expit([-1, 1])),
        ("p = Sigmoid(z) y = Sub(one, p)", expit([-0.8, -0.2])),
        ("n = Neg(z) e = Exp(n) d = Add(e, one) y = Div(one, d)", expit([0.8, 0.2])),
        ("e = Exp(z) d = Add(e, one) y = Div(e, d)", expit([0.8, 0.2])),
        ("c = Clip(z, zero, two) y = Div(c, two)", [0.4, 0.1]),
        ("y = Div(z, two)", softmax([0.4, 0.1])),
        ("n = ReduceL2<axes = [1]>(flat) y = Div(z, n)", softmax([0.1, 0.025])),
        ("p = LogSoftmax(z) d = Mul(z, two) q = LogSoftmax(d) y = Mean(p, q)", softmax([1.2, 0.3])),
    ],
)
def test_complements_and_ratios_are_probabilities_but_scaled_or_pooled_logits_are_not(ending, expected, load):
    graph = on_the_mean(f"z = MatMul(m, w) {ending}", 2, w=[[0.8, 0.2]], zero=0.0, one=1.0, two=2.0)
    np.testing.assert_allclose(load(graph).predict(WHITE).probabilities, expected, atol=1e-6)


def test_one_logit_over_a_temperature_is_a_logit(load):
    assert load(on_the_mean("y = Div(m, t)", 1, t=2.0)).predict(WHITE).score == pytest.approx(expit(0.5))


P, Q, S = softmax([1, 0.5, 0, -1]), softmax([-1, -0.5, 0, 1]), expit([1, 0.5, 0, -1])
SLICED = "y = Slice(p, first, last, first)"
TWO_HEADS = "p = Softmax(z) n = Neg(z) q = Softmax(n) y = Concat<axis = 1>(p, q)"


@pytest.mark.parametrize(
    ("ending", "columns", "group", "expected"),
    [
        (f"p = Softmax(z) {SLICED}", 3, [0, 1], P[1] + P[2]),
        (f"p = LogSoftmax(z) {SLICED}", 3, [0, 1], P[1] + P[2]),
        (f"e = Exp(z) t = ReduceSum(e, first) p = Div(e, t) {SLICED}", 3, [0, 1], P[1] + P[2]),
        (TWO_HEADS, 8, [4, 5], Q[0] + Q[1]),
        (TWO_HEADS, 8, [2, 4, 3], 1 - (1 - P[2] - P[3]) * (1 - Q[0])),
        (
            "p = Softmax(z) s = Sigmoid(z) y = Concat<axis = 1>(s, p)",
            8,
            [0, 1, 4, 5],
            1 - (1 - S[0]) * (1 - S[1]) * (P[2] + P[3]),
        ),
        ("r = Reshape(z, pairs) p = Softmax(r) y = Flatten(p)", 4, [0, 2], 1 - expit(-0.5) * expit(-1)),
        ("r = Reshape(z, pairs) p = Softmax(r) y = Gather<axis = 2>(p, one)", 2, [0, 1], 1 - expit(0.5) * expit(1)),
    ],
)
def test_classes_of_one_softmax_add_up_and_others_are_independent(ending, columns, group, expected, load):
    constants = {"w": [[1, 0.5, 0, -1]], "first": [1], "last": [4], "pairs": [-1, 2, 2], "one": 1}
    model = load(on_the_mean(f"z = MatMul(m, w) {ending}", columns, **constants))
    assert model.explain(WHITE, target=group, masks=16).score == pytest.approx(expected, abs=1e-6)
    outputs = np.array([model.predict(WHITE).outputs], np.float32)
    assert model.black_box.output.log_odds(outputs, [group]).item() == pytest.approx(logit(expected), abs=1e-4)


def test_heads_of_different_kinds_are_refused(load):
    with pytest.raises(ModelError, match="output: it joins the results of MatMul and Softmax"):
        load(on_the_mean("z = MatMul(m, w) p = Softmax(z) y = Concat<axis = 1>(p, z)", 4, w=[[2.0, 1]]))


@pytest.mark.parametrize(("element", "zero"), [("uint8", np.uint8(0)), ("int8", np.int8(-128))])
def test_a_fully_quantised_output_is_read_by_its_scale(element, zero, load):
    body = "f = Flatten(x) z = MatMul(f, w) p = Softmax(z) q = QuantizeLinear(p, step, zero) y = Identity(q)"
    weights = {"w": MEAN * [2, 0], "step": 1 / 256, "zero": zero}
    found = load(graphs.graph(f"(float[N,1,8,8] x) => ({element}[N,2] y)", body, **weights)).predict(WHITE)
    np.testing.assert_allclose(found.probabilities, softmax([2, 0]), atol=1 / 512)


def test_a_random_graph_is_refused(load):
    with pytest.raises(ModelError, match=r"the model is random.*evaluation mode"):
        load(on_the_mean("z = MatMul(m, w) r = RandomNormalLike<scale = 0.1>(z) y = Add(z, r)", 2, w=[[2.0, 1]]))


def test_the_cams_do_not_pass_a_transformers_patch_embedding_off_as_its_features(load):
    body = """patches = Conv<strides = [4, 4]>(x, k) columns = Reshape(patches, shape)
              tokens = Transpose<perm = [0, 2, 1]>(columns) affinity = MatMul(tokens, columns)
              attention = Softmax(affinity) mixed = MatMul(attention, tokens)
              y = ReduceMean<axes = [1], keepdims = 0>(mixed)"""
    kernel = np.random.default_rng(0).normal(size=(3, 1, 4, 4))
    model = load(graphs.graph("(float[N,1,8,8] x) => (float[N,3] y)", body, k=kernel, shape=[0, 3, -1]))
    with pytest.raises(InvalidInput, match="'patches', come before the model's transformer blocks"):
        model.explain(noise(8, 8), method="grad-cam")
    assert model.explain(noise(8, 8), method="grad-cam", layer="patches").options == {"layer": "patches"}
