"""The default method explains the model, not the image."""

import numpy as np
import onnx
import pytest
from sklearn import linear_model

from masklight.estimators.regression import Ridge
from masklight_cli.demo.samples import MODEL, sample_chips
from tests import graphs
from tests.helpers import correlation, noise, peak


def test_it_is_the_default_and_beats_a_random_map(simulated):
    scored = [simulated.evaluate(chip.pixels, baselines=True) for chip in sample_chips()]
    assert {(each.name, each.explanation.forwards) for each in scored} == {("auto", 217)}
    assert np.mean([each.overall - each.baselines["random"].overall for each in scored]) > 0.3


def test_it_ignores_a_bright_vehicle_that_the_model_ignores(load, tank):
    model = load(graphs.patch_reader((64, 64), slice(4, 16), slice(46, 58)))
    found = model.explain(tank.pixels, target=0, region=tank.regions)
    row, column = peak(found.saliency)
    assert (4 <= row < 16, 46 <= column < 58) == (True, True)
    assert found.evidence_share["target"] < found.area_share["target"]


def test_with_shuffled_weights_its_map_is_another(load, simulated):
    shuffled, alike, unlike = load(graphs.shuffled(onnx.load(MODEL))), [], []
    for index, chip in enumerate(sample_chips()):
        trained = simulated.explain(chip.pixels, target=index).saliency
        alike.append(correlation(trained, simulated.explain(chip.pixels, target=index, seed=1).saliency))
        unlike.append(correlation(trained, shuffled.explain(chip.pixels, target=index, seed=1).saliency))
    assert np.mean(unlike) < 0.3 < 0.7 < np.mean(alike)


@pytest.mark.parametrize("ending", ["Identity", "Softmax"])
def test_it_sees_evidence_for_and_against_where_the_probability_has_saturated(ending, load):
    weights = np.zeros((2, 1, 40, 40))
    weights[0, 0, 4:12, 26:34], weights[0, 0, 26:34, 4:12] = 8 / 64, -4 / 64
    for_it, against = load(graphs.affine(weights, [12, 0], ending)).explain(np.ones((40, 40)), targets=[0, 1])
    strong, weak = (for_it.saliency[weights[0, 0] * sign > 0].mean() for sign in (1, -1))
    assert strong > -weak > 5 * abs(for_it.saliency[weights[0, 0] == 0].mean())
    assert correlation(for_it.saliency, against.saliency) < -0.999


@pytest.mark.parametrize("bias", [15, 60, -60, 900])
@pytest.mark.parametrize(("columns", "contract"), [(2, ""), (1, ""), (2, 'output = "multilabel-logits"')])
def test_it_works_on_logits_however_sure_the_model_is(bias, columns, contract, load):
    weights = np.zeros((2, 1, 40, 40))
    weights[1, 0, 4:12, 26:34] = 5 / 64
    model = load(graphs.affine(weights[-columns:], [0, bias][-columns:]), contract)
    found = model.explain(np.full((40, 40), 0.9), target=1, fill="zero")
    assert (weights[1, 0][peak(found.saliency)] > 0, found.informative, found.warnings) == (True, True, [])


def test_one_named_fill_is_the_only_one_used(simulated):
    fills = [simulated.explain(noise(64, 64), masks=3, **given).options for given in ({}, {"fill": "black"})]
    assert [(each["fill"], each["necessity_fill"]) for each in fills] == [("blur", "zero"), ("black", "black")]


def test_ridge_equals_scikit_learns():
    rng = np.random.default_rng(0)
    features, scores, weights = rng.random((3000, 7)) > 0.5, rng.normal(size=(3000, 2)), rng.random(3000)
    expected = linear_model.Ridge(30).fit(features, scores, weights).coef_
    np.testing.assert_allclose(Ridge(features, scores, weights).coefficients(30 * np.eye(7)), expected, atol=1e-9)
