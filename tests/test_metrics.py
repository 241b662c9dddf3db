"""Metrics against values worked out on paper."""

import numpy as np
import pytest

from masklight import Box, Drop, InvalidInput
from masklight.metrics.options import MetricOptions
from tests import graphs
from tests.helpers import inputs_of, noise

WEIGHTS = np.array([[0.4, 0.3], [0.2, 0.1]])
WHITE = np.ones((2, 2))
PLAIN = {"target": 0, "steps": 4, "insertion_fill": "zero"}
FIRST_COLUMN = Box(row_start=0, row_stop=2, column_start=0, column_stop=1)


@pytest.fixture
def model(load):
    return load(graphs.linear(WEIGHTS), 'layout = "nchw"\nfit = "center-crop"')


def test_insertion_and_deletion(model):
    best = model.evaluate(WHITE, WEIGHTS, **PLAIN)
    np.testing.assert_allclose(best.insertion_curve, [0, 0.4, 0.7, 0.9, 1], atol=1e-6)
    np.testing.assert_allclose(best.deletion_curve, [1, 0.6, 0.3, 0.1, 0], atol=1e-6)
    assert (best.insertion_auc, best.deletion_auc, best.overall) == pytest.approx((0.625, 0.375, 0.25), abs=1e-6)
    assert model.evaluate(WHITE, -WEIGHTS, **PLAIN).overall == pytest.approx(-0.25, abs=1e-6)


def test_insertion_starts_from_the_blurred_image_by_default(model):
    scored = model.evaluate(np.array([[1.0, 0], [0, 0]]), WEIGHTS, target=0, steps=4)
    np.testing.assert_allclose(scored.insertion_curve, [0.25, 0.55, 0.475, 0.425, 0.4], atol=1e-3)
    assert (scored.protocol["insertion_fill"], scored.protocol["deletion_fill"]) == ("blur", "zero")


def test_conservation_and_occlusion(model):
    """The scaled map is 1, 0.75, 0.5, 0.25, and the image scores 0.5."""
    options = {"metrics": "conservation-occlusion", "thresholds": [0.4, 0.9], "threshold_fills": ["zero", "blur"]}
    scored = model.evaluate(WHITE / 2, WEIGHTS, target=0, **options)
    expected = [
        Drop(0.4, "zero", 0.1, 0.9),
        Drop(0.9, "zero", 0.6, 0.4),
        Drop(0.4, "blur", 0, 0),
        Drop(0.9, "blur", 0, 0),
    ]
    for found, drop in zip(scored.drops, expected, strict=True):
        assert vars(found) == pytest.approx(vars(drop), abs=1e-6)
    assert (scored.overall, scored.forwards) == (None, 9)


def test_proportion_evidence_share_and_pointing(model):
    saliency = np.array([[1.0, 4], [3, -2]])
    scored = model.evaluate(WHITE, saliency, target=0, region=np.array([[1, 2], [1, 0]]))
    assert (scored.proportion, scored.pointing_hit) == (0.5, False)
    assert scored.evidence_share == {"clutter": 0, "target": 0.5, "shadow": 0.5}
    assert scored.area_share == {"clutter": 0.25, "target": 0.5, "shadow": 0.25}
    boxed = model.evaluate(WHITE, saliency, target=0, region=FIRST_COLUMN, scaling="min-max", tolerance=1)
    assert (boxed.proportion, boxed.pointing_hit) == (pytest.approx(8 / 14), True)
    both = model.evaluate(WHITE, saliency, target=0, region=np.array([[1, 2], [1, 0]]), select=["target", "shadow"])
    assert (both.proportion, both.pointing_hit) == (1, True)


def test_pixels_outside_the_crop_do_not_count(model):
    padded = np.pad(WEIGHTS, 1, constant_values=9)
    scored = model.evaluate(np.ones((4, 4)), padded, region=np.pad(WEIGHTS > 0.35, 1), **PLAIN)
    assert (scored.overall, scored.proportion) == pytest.approx((0.25, 0.4), abs=1e-6)
    assert scored.pointing_hit


def test_ties_fall_in_a_seeded_random_order_and_a_flat_map_never_hits(load):
    top_half = np.zeros((20, 20))
    top_half[:10] = 1 / 200
    model = load(graphs.linear(top_half))
    first, again, other = (
        model.evaluate(np.ones((20, 20)), np.ones((20, 20)), region=top_half >= 0, seed=seed, **PLAIN)
        for seed in (0, 0, 1)
    )
    assert abs(first.overall) < 0.1  # pixel order would give 0.5
    assert first.overall == again.overall != other.overall
    assert first.pointing_hit is False
    assert "flat" in first.warnings[-1]


def test_ranks_order_values_of_any_sign_and_size():
    values = np.array([[0.5, -1e-30, 3e38, -2, 1e-40, 0, -3e38]], np.float32)
    assert MetricOptions().ranks(values).tolist() == [[1, 4, 0, 5, 2, 3, 6]]


def test_baselines_ignore_the_model(load):
    image = np.zeros((9, 9))
    image[1, 7] = 1
    middle = np.zeros((9, 9), bool)
    middle[4, 4] = True
    model = load(graphs.linear(image))
    baselines = model.evaluate(image, -image, region=middle, baselines=True, **PLAIN).baselines
    assert list(baselines) == ["random", "centre", "brightness"]
    assert [each.pointing_hit for each in baselines.values()] == [False, True, False]
    assert baselines["brightness"].overall == pytest.approx(0.75)


def test_a_methods_map_scores_as_if_the_caller_had_sent_it(simulated, tank):
    saliency = simulated.explain(tank.pixels, method="rise", masks=100, grid=6).saliency
    methods = [{"method": "rise", "grid": 6}, {"method": "rise", "name": "finer", "grid": 12}, "grad-cam"]
    scored = simulated.compare(tank.pixels, maps={"mine": saliency}, methods=methods, target="tank", masks=100)
    assert list(scored) == ["mine", "rise", "finer", "grad-cam"]
    assert scored["mine"].overall == scored["rise"].overall != scored["finer"].overall
    assert (scored["mine"].forwards, scored["rise"].forwards) == (1 + 202 + 18, 1 + 100 + 202 + 18)


@pytest.mark.parametrize("fill", ["zero", "black", "blur", "speckle", "clutter"])
def test_every_fill_works_with_every_metric(fill, simulated, tank):
    fills = {"insertion_fill": fill, "deletion_fill": fill, "threshold_fills": fill}
    scored = simulated.evaluate(tank.pixels, tank.regions == 1, target="tank", steps=20, thresholds=0, **fills)
    assert scored.insertion_curve[0] == pytest.approx(scored.deletion_curve[-1], abs=1e-5)
    assert scored.insertion_curve[-1] == pytest.approx(scored.score, abs=1e-5)
    all_or_nothing = Drop(0, fill, 0, 1 - scored.deletion_curve[-1] / scored.score)
    assert [vars(drop) for drop in scored.drops] == [pytest.approx(vars(all_or_nothing), abs=1e-5)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"saliency": WEIGHTS}, "target: say which class"),
        ({"saliency": noise(2, 3), "target": 0}, "saliency: it is uint8 2×3, but must be .* 2×2"),
        ({"saliency": WEIGHTS * np.nan, "target": 0}, "saliency: 4 values are NaN"),
        ({"saliency": WEIGHTS, "method": "rise", "target": 0}, "not both"),
        ({"saliency": WEIGHTS, "target": 0, "step": 3}, "'step': not an option"),
        ({"saliency": WEIGHTS, "target": 0, "region": WEIGHTS > 1}, "region: it marks no pixel as target"),
    ],
)
def test_a_bad_argument_is_named(arguments, message, model):
    with pytest.raises(InvalidInput, match=message):
        model.evaluate(WHITE, **arguments)


def test_ablation_replaces_each_region_with_a_margin(load):
    regions = np.zeros((20, 30), np.uint8)
    regions[5:8, 5:8], regions[5:8, 20:23] = 1, 2
    weights = np.zeros((20, 30))
    weights[6, 6], weights[10, 6], weights[6, 21], weights[11, 6] = 0.4, 0.15, 0.25, 0.2  # the second is in the margin
    options = {"target": 0, "region": regions, "metrics": "ablation", "ablation_fill": "zero"}
    scored = load(graphs.linear(weights)).evaluate(np.ones((20, 30)), weights, **options)
    scores = {name: each.score for name, each in scored.ablations.items()}
    assert scores == pytest.approx({"target": 0.45, "shadow": 0.75, "objects": 0.2, "clutter": 0.8})
    assert [each.top_class for each in scored.ablations.values()] == [1, 0, 1, 0]
    assert scored.forwards == 5
    options["region_labels"] = {0: "clutter", 1: "objects", 2: "shadow"}
    with pytest.raises(InvalidInput, match="give that region another name"):
        load(graphs.linear(weights)).evaluate(np.ones((20, 30)), weights, **options)


def test_ablating_the_shadow_spares_the_hull_beside_it(load):
    regions = np.zeros((20, 20), np.uint8)
    regions[4:10, 6:14], regions[10:12, 6:14] = 2, 1
    options = {"target": 0, "region": regions, "metrics": "ablation", "ablation_fill": "zero"}
    scored = load(graphs.linear((regions == 1) / 16)).evaluate(np.ones((20, 20)), regions, **options)
    assert [scored.ablations[name].score for name in ("shadow", "target", "objects")] == pytest.approx([1, 0, 0])


def test_segmentation_finds_the_vehicle_and_its_shadow(simulated, tank):
    found = inputs_of(simulated, tank.pixels, segment=True).regions.masks
    assert found["target"][tank.regions == 1].mean() > 0.9
    assert found["shadow"][tank.regions == 2].mean() > 0.5
    assert found["clutter"][tank.regions == 0].mean() > 0.9
