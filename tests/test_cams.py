"""The CAM family, against derivatives worked out by the chain rule."""

import importlib.util

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from scipy.ndimage import zoom
from scipy.special import softmax
from skimage.transform import resize

import masklight
from masklight import InvalidInput
from tests import graphs
from tests.helpers import BY_AUTOGRAD, CAMS, correlation, noise

IMAGE = noise(24, 32, 3)
TENSOR = (IMAGE.transpose(2, 0, 1)[None] / 255).astype(np.float32)


def run(model, tensor, name):
    model.graph.output.append(helper.make_empty_tensor_value_info(name))
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    return session.run([name], {"x": tensor})[0]


def upsampled(weights, features):
    return resize(np.maximum(np.tensordot(weights, features, 1), 0), (24, 32), order=1, mode="edge")


@pytest.fixture(scope="module")
def features():
    return run(graphs.cnn(), TENSOR, "features")[0]


@pytest.fixture(scope="module")
def gradient(features):
    """Of logit 1: the dense layer's weight, at the first maximum of each 2×2 block."""
    blocks = features.reshape(8, 6, 2, 8, 2).transpose(0, 1, 3, 2, 4).reshape(8, 6, 8, 4)
    routed = np.eye(4)[blocks.argmax(axis=3)] * graphs.cnn_weights()["dense"][:, 1].reshape(8, 6, 8, 1)
    return routed.reshape(8, 6, 8, 2, 2).transpose(0, 1, 3, 2, 4).reshape(features.shape)


@pytest.mark.parametrize("method", ["grad-cam", "xgrad-cam", "grad-cam++"])
def test_gradient_cams_equal_their_formulas(method, features, gradient, load):
    totals = features.sum(axis=(1, 2), keepdims=True)
    alpha = gradient**2 / (2 * gradient**2 + totals * gradient**3 + 1e-30)
    terms = {
        "grad-cam": gradient / gradient[0].size,
        "xgrad-cam": gradient * features / np.maximum(totals, 1e-30),
        "grad-cam++": alpha * np.maximum(gradient, 0),
    }
    expected = upsampled(terms[method].sum(axis=(1, 2)), features)
    found = load(graphs.cnn()).explain(IMAGE, method=method, target=1)
    assert expected.max() > 0
    np.testing.assert_allclose(found.saliency, expected, atol=0.01 * expected.max())
    assert found.options == {"layer": "features"}


def test_score_cam_weighs_each_feature_map_by_the_score_through_it(features, load):
    masks = zoom(features - features.min(axis=(1, 2), keepdims=True), (1, 2, 2), order=1)
    masks /= np.maximum(np.ptp(features, axis=(1, 2), keepdims=True), 1e-30)
    expected = upsampled(softmax(run(graphs.cnn(), masks[:, None] * TENSOR, "y")[:, 1]), features)
    found = load(graphs.cnn()).explain(IMAGE, method="score-cam", target=1).saliency
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_cam_is_the_linear_layers_weights_on_the_feature_maps(load):
    graph = graphs.any_size(3)
    dense = np.frombuffer(graph.graph.initializer[1].raw_data, np.float32).reshape(4, 3)
    found = load(graph).explain(IMAGE, method="cam", target=2).saliency
    expected = np.tensordot(dense[:, 2], run(graph, TENSOR, "features")[0], 1)
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("kind", graphs.REWRITES)
def test_every_form_of_a_network_gives_the_same_cams(kind, load, tmp_path):
    original, model = load(graphs.cnn()), masklight.load(graphs.save_rewritten(graphs.cnn(), kind, tmp_path))
    for method in ("grad-cam", "grad-cam++", "xgrad-cam", "score-cam"):
        maps = (each.explain(IMAGE, method=method, target=1).saliency for each in (original, model))
        assert correlation(*maps) > 0.999, method


def test_a_named_layer_is_used_and_an_unknown_one_gets_the_choices(load):
    model = load(graphs.cnn())
    early, last = (model.explain(IMAGE, method="grad-cam++", layer=layer) for layer in ("early", None))
    assert early.options["layer"] == "early"
    assert correlation(early.saliency, last.saliency) < 0.99
    with pytest.raises(InvalidInput, match=r"layer: .*'fc'.*early, b, features"):
        model.explain(IMAGE, method="grad-cam", layer="fc")


def test_a_method_that_cannot_apply_says_why(load):
    with pytest.raises(InvalidInput, match=r"cam needs global average pooling.*use grad-cam"):
        load(graphs.cnn()).explain(IMAGE, method="cam")
    flat = load(graphs.affine(np.ones((2, 3, 24, 32)), [0, 1]))
    reasons = {info.name: info.unavailable for info in flat.info().methods if info.unavailable}
    lacking_torch = [] if importlib.util.find_spec("onnx2pytorch") else BY_AUTOGRAD
    assert list(reasons) == ["d-rise", "d-mfpp", *CAMS, *lacking_torch]
    assert "no convolutional layer" in reasons["grad-cam"]
