"""The black-box methods, on models whose answer is known."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit, softmax
from skimage.segmentation import slic
from skimage.transform import resize
from sklearn.cluster import KMeans

from masklight import InvalidInput
from masklight.calls.explain import make_recipe
from masklight.methods.mfpp import draw_pyramid
from masklight.perturbations.separable import random_grids
from tests import graphs
from tests.helpers import BLACK_BOX, FOR_CLASSIFIERS, correlation, inputs_of, noise, peak, rise_masks

SIZE = (21, 30)
RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(0, 0.15, (3, 1, *SIZE))
IMAGE = RNG.random(SIZE)


def classify(images):
    return softmax(np.einsum("khw,nhw->nk", WEIGHTS[:, 0], images), axis=1)


@pytest.fixture
def model(load):
    return load(graphs.affine(WEIGHTS, [0, 0, 0]))


def test_rise_converges_to_its_closed_form_on_a_linear_model(load):
    """For f = Σ w·x, the centred map at q tends to Σ_r w_r x_r Cov(M_r, M_q) / p."""
    size, grid, cell, p = (12, 16), 4, (3, 4), 0.3
    weights = np.zeros(size)
    weights[2:5, 10:14], weights[8:11, 1:4] = 0.04, -0.03
    image = np.random.default_rng(1).uniform(0.5, 1, size)
    impulses = np.stack([resize(one, (15, 20), order=1, mode="edge") for one in np.eye(16).reshape(-1, grid, grid)])
    crops = [impulses[:, top : top + 12, left : left + 16] for top in range(cell[0]) for left in range(cell[1])]
    expected = (1 - p) * np.mean([np.tensordot((c * weights * image).sum(axis=(1, 2)), c, 1) for c in crops], axis=0)

    model = load(graphs.linear(weights, bias=0.4))
    options = {"method": "rise", "target": 0, "grid": grid, "keep_probability": p}
    errors = [np.abs(model.explain(image, masks=n, **options).saliency - expected).max() for n in (400, 40_000)]
    assert errors[1] < 0.03 * expected.max()
    assert errors[1] < errors[0] / 4
    mean_score = 0.4 + p * (weights * image).sum()
    paper = model.explain(image, masks=40_000, estimator="paper", **options).saliency
    np.testing.assert_allclose(paper, expected + mean_score, atol=0.01)


def test_rise_equals_the_papers_formula(model):
    masks = rise_masks(random_grids(np.random.default_rng(7), 200, SIZE, 5, 0.4))
    scores = classify(masks * IMAGE)[:, 1]
    options = {"method": "rise", "target": 1, "masks": 200, "grid": 5, "keep_probability": 0.4, "seed": 7}
    for estimator, weights in (("paper", scores), ("centred", scores - scores.mean())):
        explanation = model.explain(IMAGE, estimator=estimator, **options)
        np.testing.assert_allclose(explanation.saliency, np.tensordot(weights, masks, 1) / (200 * 0.4), atol=1e-5)
        assert explanation.forwards == 201


def test_c_rise_equals_the_papers_algorithm(model):
    masks = rise_masks(random_grids(np.random.default_rng(0), 300, SIZE, 4, 0.5))
    vectors = classify(masks * IMAGE + (1 - masks) * ndimage.gaussian_filter(IMAGE, 2))
    labels = KMeans(3, n_init=1, random_state=0).fit_predict(vectors)
    clusters = sorted((labels == label for label in range(3)), key=lambda members: -members.sum())
    sums = np.stack([np.tensordot(vectors[members, 2], masks[members], 1) for members in clusters])
    increase = classify(IMAGE * sums / sums.max(axis=(1, 2), keepdims=True))[:, 2] - 1 / 3

    options = {"method": "c-rise", "target": 2, "masks": 300, "grid": 4, "clusters": 3, "blur_sigma": 2}
    paper = model.explain(IMAGE, estimator="paper", **options)
    np.testing.assert_allclose(paper.saliency, np.tensordot(increase, sums, 1), atol=1e-3)
    assert paper.details["cluster_sizes"] == [members.sum() for members in clusters]
    assert paper.details["confidence_increase"] == pytest.approx(increase, abs=1e-5)
    assert paper.forwards == 1 + 300 + 3 + 1

    centred = [np.tensordot(vectors[members, 2], masks[members] - masks.mean(axis=0), 1) for members in clusters]
    expected = np.tensordot(softmax(increase), centred, 1) / (300 * 0.5)
    np.testing.assert_allclose(model.explain(IMAGE, **options).saliency, expected, atol=1e-6)


def test_mfpp_equals_the_papers_formula(model):
    options = {"masks": 90, "levels": [6, 20, 40]}
    inputs = inputs_of(model, IMAGE)
    resolved = make_recipe(inputs, "mfpp", options).options
    pyramid = draw_pyramid([resolved.segment(inputs, level) for level in resolved.levels], resolved)
    paper, centred = np.zeros((2, *SIZE))
    for level, fragments in zip(pyramid, options["levels"], strict=True):
        labels = slic(IMAGE.astype("f4"), fragments, compactness=0.15, sigma=1.25, start_label=0, channel_axis=None)
        masks = level.kept[:, labels]
        assert len(masks) == 30
        scores = classify(masks * IMAGE)[:, 0]
        paper += np.tensordot(scores, masks, 1) / 90
        centred += np.tensordot(scores - scores.mean(), masks, 1) / 90
    for estimator, expected in (("paper", paper), ("centred", centred)):
        found = model.explain(IMAGE, method="mfpp", target=0, estimator=estimator, **options).saliency
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_occlusion_is_the_mean_drop_under_the_squares_that_hide_a_pixel(load):
    weights = np.zeros((2, 6))
    weights[0] = [0.1, 0, 0.2, 0, 0, 0.4]
    found = load(graphs.linear(weights)).explain(np.ones((2, 6)), method="occlusion", target=0, patch=4, stride=2)
    np.testing.assert_allclose(found.saliency, [[0.3, 0.3, 0.45, 0.45, 0.6, 0.6]] * 2, atol=1e-6)
    assert found.forwards == 3


def test_lime_recovers_each_superpixels_share_of_a_linear_model(load):
    weights = np.random.default_rng(0).uniform(0, 1 / 630, SIZE)
    model = load(graphs.linear(weights))
    found = model.explain(IMAGE, method="lime", target=0, fragments=12, ridge=1e-6).saliency
    labels = slic(IMAGE.astype("f4"), 12, compactness=0.15, sigma=1.25, start_label=0, channel_axis=None)
    np.testing.assert_allclose(found, np.bincount(labels.ravel(), (weights * IMAGE).ravel())[labels], atol=1e-5)


@pytest.mark.parametrize("method", FOR_CLASSIFIERS)
def test_every_method_peaks_on_the_patch_that_the_model_reads(method, load):
    model = load(graphs.patch_reader((48, 72), slice(6, 18), slice(50, 62)))
    found = model.explain(noise(48, 72) // 2 + 127, method=method, target=0, fill="zero")
    row, column = peak(found.saliency)
    assert (found.saliency.shape, found.saliency.dtype) == ((48, 72), np.float32)
    assert 6 <= row < 18
    assert 50 <= column < 62


def test_c_rise_stays_upright_when_the_black_image_scores_high(load):
    weights = np.zeros((2, 1, 40, 40))
    weights[0] = -6 / 1600
    weights[0, 0, 5:15, 25:35] = 3 / 100
    image = np.full((40, 40), 0.6)
    image[5:15, 25:35] = 1
    model = load(graphs.affine(weights, [0.2, 0]))
    assert model.predict(0 * image).probabilities[0] > model.predict(image).probabilities[0]
    found, paper = (model.explain(image, method="c-rise", target=0, estimator=name) for name in ("centred", "paper"))
    row, column = peak(found.saliency)
    assert 5 <= row < 15
    assert 25 <= column < 35
    assert min(paper.details["confidence_increase"]) < 0


def test_c_rise_takes_fewer_distinct_scores_than_clusters(load):
    found = load(graphs.linear(np.zeros(SIZE), 0.7)).explain(IMAGE, method="c-rise", masks=50)
    assert found.details["cluster_sizes"] == [50]


def test_fragments_follow_the_vehicle_better_than_a_grid(simulated, tank):
    def purity(**options):
        inputs = inputs_of(simulated, tank.pixels)
        labels = make_recipe(inputs, "mfpp", options).options.segment(inputs, 100).labels
        vehicle = tank.regions == 1
        covered = (np.bincount(labels.ravel(), vehicle.ravel()) / np.bincount(labels.ravel()) > 0.5)[labels]
        return (covered & vehicle).sum() / (covered | vehicle).sum()

    assert purity() > 0.7
    assert purity() > purity(compactness=10) + 0.05


@pytest.mark.parametrize("method", [name for name in FOR_CLASSIFIERS if name != "auto"])  # its masks lean on all
def test_several_targets_equal_single_calls(method, simulated, tank):
    options = {"method": method, "masks": 100}
    together = simulated.explain(tank.pixels, targets=["truck", 0], **options)
    assert [(each.target, each.label) for each in together] == [(1, "truck"), (0, "tank")]
    for each in together:
        alone = simulated.explain(tank.pixels, target=each.target, **options)
        np.testing.assert_allclose(each.saliency, alone.saliency, atol=1e-3 * np.abs(alone.saliency).max())
        assert each.forwards <= alone.forwards + 5  # C-RISE scores each target's clusters


def test_a_group_is_scored_as_the_sum_of_its_classes(model):
    first, third, group = model.explain(IMAGE, targets=[0, 2, [0, 2]], method="rise", masks=100)
    assert (group.target, group.label) == ((0, 2), "0+2")
    assert group.score == pytest.approx(first.score + third.score)
    np.testing.assert_allclose(group.saliency, first.saliency + third.saliency, atol=1e-6)
    assert model.explain(IMAGE, target="0+2", method="rise", masks=2).target == (0, 2)


@pytest.mark.parametrize(("ending", "contract"), [("Identity", 'output = "multilabel-logits"'), ("Sigmoid", "")])
def test_a_group_of_multi_label_classes_is_the_chance_of_any(ending, contract, load):
    weights = np.zeros((3, 1, 20, 20))
    weights[0, 0, 2:8, 2:8] = weights[1, 0, 12:18, 12:18] = 3 / 36
    model = load(graphs.affine(weights, [0, 0, 0], ending), contract)
    for method in ("auto", "rise"):
        found = model.explain(np.ones((20, 20)), target=[0, 1], method=method, fill="zero")
        assert found.score == pytest.approx(1 - expit(-3) ** 2)
        assert correlation(found.saliency, weights.sum(axis=0)) > 0.7


@pytest.mark.parametrize("method", BLACK_BOX)
@pytest.mark.parametrize("fill", ["zero", "black", "blur", "speckle", "clutter"])
def test_every_fill_works_with_every_method(method, fill, load):
    patch = np.zeros((64, 64), bool)
    patch[8:20, 40:52] = True
    model = load(graphs.patch_reader((64, 64), slice(8, 20), slice(40, 52)))
    image = np.where(patch, 255, noise(64, 64) // 4).astype(np.uint8)  # so bright that every fill darkens it
    found = model.explain(image, method=method, fill=fill, masks=300, target=0)
    assert found.options["fill"] == fill
    assert found.saliency[patch].mean() > 5 * abs(found.saliency[~patch].mean())


def test_a_result_repeats_from_the_options_that_it_records(simulated, tank):
    for method in FOR_CLASSIFIERS:
        first = simulated.explain(tank.pixels, method=method, masks=60, seed=3)
        again = simulated.explain(tank.pixels, method=first.method, target=first.target, **first.options)
        np.testing.assert_array_equal(first.saliency, again.saliency)


def test_seeds_give_other_masks_but_a_like_map(simulated, tank):
    first, second = (simulated.explain(tank.pixels, method="rise", seed=seed).saliency for seed in (0, 1))
    assert 0.9 < correlation(first, second) < 0.9999


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "shap"}, "method: there is no 'shap'; choose among .*rise"),
        ({"method": "rise", "clusters": 3}, "'clusters': unknown key; the known ones are .*grid"),
        ({"masks": 0}, "masks: .* greater than or equal to 1, not 0"),
        ({"fill": "pink"}, "fill: .*'blur'.*not 'pink'"),
        ({"method": "rise", "keep_probability": float("nan")}, "keep_probability"),
        ({"method": "occlusion", "patch": 4, "stride": 5}, "stride: 5 would skip pixels"),
        ({"target": 4}, "target: there is no class 4; the model's are 0 to 3"),
        ({"target": "boat"}, "no class is labelled 'boat'; choose among tank, truck"),
        ({"target": 0, "targets": [1]}, "targets"),
    ],
)
def test_a_bad_option_is_named(options, message, simulated, tank):
    with pytest.raises(InvalidInput, match=message):
        simulated.explain(tank.pixels, **options)
