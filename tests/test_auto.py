"""The default method explains the model, not the image."""

import numpy as np
import onnx
import pytest
from scipy import ndimage
from sklearn import linear_model

import masklight
from masklight.estimators.regression import Ridge
from masklight_cli.demo.samples import MODEL, sample_chips
from tests import graphs
from tests.helpers import correlation, noise, peak


def test_it_is_the_default_and_beats_a_random_map(simulated):
    scored = [simulated.evaluate(chip.pixels, baselines=True, metrics="neutral") for chip in sample_chips()]
    assert {(each.name, each.explanation.forwards) for each in scored} == {("auto", 217)}
    assert np.mean([each.neutral - each.baselines["random"].neutral for each in scored]) > 0.3


@pytest.mark.parametrize(("gain", "fill"), [(1.5, None), (1, "zero")])
def test_it_ignores_a_bright_vehicle_that_the_model_ignores(gain, fill, load, tank):
    """The patch that the model reads must differ from the fill, or hiding it would change nothing."""
    model, chip = load(graphs.patch_reader((64, 64), slice(4, 16), slice(46, 58))), tank.pixels / 255
    chip[4:16, 46:58] *= gain
    found = model.explain(chip, target=0, region=tank.regions, fill=fill)
    row, column = peak(found.saliency)
    assert (4 <= row < 16, 46 <= column < 58) == (True, True)
    assert found.evidence_share["target"] < found.area_share["target"]


@pytest.mark.parametrize(
    ("where", "change"),
    [
        (np.s_[52:55, 6:9], lambda pixels: pixels + 0.6),
        (np.s_[6:14, 4:12], lambda pixels: 0 * pixels),
        (np.s_[58:60, :], lambda pixels: pixels + 0.15),
        (np.s_[:3, 58:], lambda pixels: pixels + 0.4),
        (np.s_[44:58, 48:62], lambda pixels: pixels * (1 + 0.6 * (-1) ** np.indices(pixels.shape).sum(axis=0))),
    ],
    ids=["reflector", "hole", "line", "corner", "fringes that don't stand out"],
)
def test_it_finds_the_flaw_that_a_model_reads(where, change, load):
    for index, chip in enumerate(sample_chips()):
        clean = chip.pixels / 255
        flawed, near = clean.copy(), np.zeros(clean.shape, bool)
        flawed[where], near[where] = change(clean[where]).clip(0, 1), True
        mark = flawed - clean
        model = load(graphs.affine(6 * mark[None, None] / (mark**2).sum(), [0]), 'output = "logits"')
        saliency = model.explain(flawed, target=1, seed=index).saliency
        assert ndimage.binary_dilation(near, iterations=3)[peak(saliency)]


def test_the_sum_over_a_region_is_its_effect_on_the_log_odds(load):
    weights, image = np.zeros((1, 1, 64, 64)), np.zeros((64, 64))
    image[10:20, 10:20] = image[40:50, 30:50] = 1
    weights[0, 0, 10:20, 10:20], weights[0, 0, 40:50, 30:50] = 0.02, -0.005
    saliency = load(graphs.affine(weights, [0]), 'output = "logits"').explain(image, target=1).saliency
    assert (saliency[:30].sum(), saliency[30:].sum()) == pytest.approx((2, -1), abs=0.1)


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


def test_the_picture_chooses_the_fill_unless_one_is_named(load, tank):
    model, ramp = load(graphs.any_size()), np.linspace(0, 1, 64) * np.ones((64, 1))
    calls = [
        (tank.pixels, {}),
        (ramp, {}),
        (np.ones((9, 9)), {}),
        (ramp, {"fill": "black"}),
        (ramp, {"necessity_fill": "zero"}),
    ]
    fills = [model.explain(image, masks=3, **given).options for image, given in calls]
    assert [(each["fill"], each["necessity_fill"]) for each in fills] == [
        ("ground", "ground"),
        ("cloud", "cloud"),
        ("zero", "zero"),
        ("black", "black"),
        ("cloud", "zero"),
    ]


def test_one_mask_in_four_shows_the_necessity_fill():
    darkest = []

    def function(batch):
        darkest.extend(batch.min(axis=(1, 2, 3)))
        return 3 * batch.mean(axis=(2, 3)) - 2

    model = masklight.load(function, size=(32, 32), channels="gray", output="logits")
    darkest.clear()
    model.explain(128 + noise(32, 32) // 2, masks=40, necessity_fill="black")
    assert [value == 0 for value in darkest[1:]] == [False, False, False, True] * 10


def test_ridge_equals_scikit_learns():
    rng = np.random.default_rng(0)
    features, scores, weights = rng.random((3000, 7)) > 0.5, rng.normal(size=(3000, 2)), rng.random(3000)
    expected = linear_model.Ridge(30).fit(features, scores, weights).coef_
    np.testing.assert_allclose(Ridge(features, scores, weights).coefficients(30 * np.eye(7)), expected, atol=1e-9)
