"""Contrastive maps, on a linear model, where the log-ratio of two classes is the difference of their logits."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import masklight
from masklight_client import InvalidArgument
from masklight_client.calls import explain
from masklight_client.v1 import masklight_pb2 as pb
from tests import graphs
from tests.helpers import command, correlation

BLOCKS = np.kron(np.arange(9).reshape(3, 3), np.ones((8, 8), int))
BY_BLOCK = np.random.default_rng(0).normal(size=(3, 9))
WEIGHTS, ONES = BY_BLOCK[:, None, BLOCKS] / 64, np.ones((24, 24))
DIFFERENCE = BY_BLOCK[0] - BY_BLOCK[1]


@pytest.mark.parametrize(("ending", "bias"), [("Identity", 0), ("Identity", 500), ("Softmax", 3), ("LogSoftmax", 50)])
def test_each_segments_effect_is_the_difference_of_the_weights_whatever_a_third_class_does(ending, bias, load):
    model = load(graphs.affine(WEIGHTS, [0, 0, bias], ending))
    found = model.explain(ONES, target=0, versus=1, segments=BLOCKS)
    np.testing.assert_allclose(found.saliency, DIFFERENCE[BLOCKS] / 64, atol=1e-5)
    expected = softmax(BY_BLOCK.sum(axis=1) + np.array([0, 0, bias]))[0]
    assert (found.label, found.versus, found.score) == ("0", "1", pytest.approx(expected, 1e-3))


def test_occlusion_has_the_same_closed_form(load):
    found = load(graphs.affine(WEIGHTS, [0, 0, 9])).explain(
        ONES, target=0, versus=1, method="occlusion", patch=8, stride=8
    )
    np.testing.assert_allclose(found.saliency, DIFFERENCE[BLOCKS], atol=1e-4)


@pytest.mark.parametrize("method", ["auto", "rise", "fast-mfpp", "lime"])
def test_the_sampling_methods_follow_it(method, load):
    found = load(graphs.affine(WEIGHTS, [0, 0, 9])).explain(ONES, target=0, versus=1, method=method, fill="zero")
    assert correlation(found.saliency, DIFFERENCE[BLOCKS]) > 0.8


def test_c_rise_follows_the_targets_share_of_the_two_as_it_would_a_probability(load):
    three, two = (load(graphs.affine(WEIGHTS[:classes], [0] * classes)) for classes in (3, 2))
    options = {"target": 0, "method": "c-rise", "fill": "zero", "clusters": 1}
    np.testing.assert_allclose(
        three.explain(ONES, versus=1, **options).saliency, two.explain(ONES, **options).saliency, atol=1e-5
    )


def test_a_cam_of_two_classes_is_the_difference_of_their_cams(simulated, tank):
    first, second = simulated.explain(tank.pixels, method="cam", targets=["tank", "truck"])
    found = simulated.explain(tank.pixels, method="cam", versus="truck")
    np.testing.assert_allclose(found.saliency, first.saliency - second.saliency, atol=1e-2 * np.ptp(found.saliency))


def test_independent_classes_and_groups_keep_the_ratio_of_their_probabilities(load):
    def log_ratio(logits):
        first, second, third = expit(logits)
        return np.log(first / (1 - (1 - second) * (1 - third)))

    model = load(graphs.affine(WEIGHTS, [0, 0, 0]), 'output = "multilabel-logits"')
    found = model.explain(ONES, target=0, versus=[1, 2], method="occlusion", patch=24, stride=24)
    assert found.saliency[0, 0] == pytest.approx(log_ratio(BY_BLOCK.sum(axis=1)) - log_ratio(np.zeros(3)), abs=1e-4)


def test_the_metrics_follow_the_targets_share_of_the_two(load):
    scored = load(graphs.affine(WEIGHTS, [0, 0, 9])).evaluate(ONES, BLOCKS, target=0, versus=1, steps=1)
    np.testing.assert_allclose(scored.deletion_curve, [expit(DIFFERENCE.sum()), 0.5], rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"versus": "tank"}, "versus: tank is, or overlaps, the class to explain"),
        ({"target": "tank+truck", "versus": "truck"}, "overlaps"),
        ({"versus": "bus"}, "versus: no class is labelled 'bus'"),
    ],
)
def test_a_rival_must_be_another_class(options, message, simulated, tank):
    with pytest.raises(masklight.InvalidInput, match=message):
        simulated.explain(tank.pixels, **options)


def test_the_library_the_sdk_and_the_command_agree(simulated, client, tank, model_folder, tmp_path):
    expected = simulated.explain(tank.pixels, target="truck", versus=0)
    served = client.explain("simulated", tank.pixels, target="truck", versus=0)
    np.save(image := tmp_path / "tank.npy", tank.pixels)
    model, out = model_folder / "simulated.onnx", tmp_path / "map.npy"
    assert "versus tank" in command(f"explain {image} --model {model} --target truck --versus tank --out {out}")
    assert served.versus == client.evaluate("simulated", tank.pixels, target=1, versus=0, steps=1).versus == "tank"
    np.testing.assert_allclose([served.saliency, np.load(out)], [expected.saliency] * 2, atol=1e-5)


def test_the_sdk_refuses_the_answer_of_a_server_that_ignored_the_rival():
    with pytest.raises(InvalidArgument, match="upgrade the server"):
        explain("model", ONES, 0, None, {"versus": 1}).read(
            pb.ExplainResponse(explanations=[{"provenance": {"version": "0.1.0"}}])
        )
