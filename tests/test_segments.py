"""Ranking a caller's segments, and a chip's scatterers."""

import json

import numpy as np
import pytest
from PIL import Image

import masklight
from masklight.images.placement import place
from tests import graphs
from tests.helpers import command

LABELS = np.kron([[0, 7], [-3, 500]], np.ones((8, 12), int))
EFFECTS = {0: 0.5, 7: -2, -3: 3, 500: 0}
WEIGHTS = np.vectorize(EFFECTS.get, otypes=[float])(LABELS)[None, None] / 96


@pytest.fixture
def linear(load):
    return load(graphs.affine(WEIGHTS, [0]), 'output = "logits"\nfit = "center-crop"')


def test_segments_are_ranked_with_their_labels_positions_and_effects(linear):
    ranked = linear.explain(np.ones((16, 24)), target=1, segments=LABELS).ranked
    assert [(each.label, each.row, each.column) for each in ranked] == [
        (-3, 11.5, 5.5),
        (0, 3.5, 5.5),
        (500, 11.5, 17.5),
        (7, 3.5, 17.5),
    ]
    assert [each.effect for each in ranked] == pytest.approx([3, 0.5, 0, -2], abs=1e-3)


def test_positions_are_the_maps_and_what_the_model_never_sees_is_not_ranked(linear):
    labels = np.pad(LABELS, ((7, 3), (2, 2)), constant_values=9)
    found = linear.explain(np.ones((26, 28)), target=1, segments=labels, window=np.s_[4:26, 0:28])
    assert [(each.label, each.row, each.column) for each in found.ranked[:1]] == [(-3, 14.5, 7.5)]
    assert (len(found.ranked), "such as 9, lie outside" in found.warnings[-1]) == (4, True)


@pytest.mark.parametrize("turns", range(4))
def test_labels_and_points_follow_a_turned_and_scaled_image(turns):
    placement, plane = place((20, 40), (10, 10), "resize", turns=turns), np.zeros((20, 40), int)
    plane[2:6, 28:36] = 1
    centre = np.argwhere(placement.labels_to_model(plane)).mean(axis=0, keepdims=True)
    np.testing.assert_allclose(placement.points_to_image(centre), [[3.5, 31.5]])


def test_the_intervals_hold_the_effects_of_a_long_run(simulated, tank):
    grid = np.kron(np.arange(16).reshape(4, 4), np.ones((16, 16), int))
    truth = {each.label: each.effect for each in simulated.explain(tank.pixels, segments=grid, masks=8000).ranked}
    runs = (simulated.explain(tank.pixels, segments=grid, seed=seed).ranked for seed in range(1, 16))
    assert (
        0.9 <= np.mean([each.interval[0] <= truth[each.label] <= each.interval[1] for run in runs for each in run]) < 1
    )


def test_with_too_few_masks_the_intervals_are_infinite(linear):
    found = linear.explain(np.ones((16, 24)), target=1, segments=LABELS, masks=8)
    assert [each.interval for each in found.ranked] == [[-np.inf, np.inf]] * 4
    assert found.to_dict()["ranked"][0]["interval"] == [None, None]


@pytest.mark.parametrize("method", ["auto", "lime"])
@pytest.mark.parametrize("seed", range(4))
def test_the_scatterers_that_a_model_reads_rank_first_though_others_are_brighter(seed, method, load):
    rng, (rows, columns) = np.random.default_rng(seed), np.indices((64, 64))
    places = rng.permutation([(row, column) for row in range(12, 56, 9) for column in range(10, 56, 9)])[:9]
    spots = [np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 2) for row, column in places]
    chip = (rng.rayleigh(0.06, (64, 64)) + np.tensordot(np.linspace(0.6, 0.9, 9), spots, 1)).clip(0, 1)
    model = load(graphs.affine((1.2 * spots[0] + 0.7 * spots[1] - spots[2])[None, None], [-1]), 'output = "logits"')
    ranked = model.explain(chip, target=1, segments="scatterers", method=method).ranked
    found = [(each.row, each.column) for each in (*ranked[:2], ranked[-1])]
    assert (len(ranked), ranked[1].interval[0] > ranked[2].interval[1]) == (9, True)
    np.testing.assert_allclose(found, places[:3], atol=1)


def test_a_chip_without_scatterers_says_so(linear):
    found = linear.explain(np.random.default_rng(0).rayleigh(0.1, (16, 24)), segments="scatterers")
    assert (found.ranked, "no scatterer stands out" in found.warnings[0]) == ([], True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"segments": LABELS[:9]}, "segments: it is 9×24, but must be one plane"),
        ({"segments": LABELS / 2}, "whole numbers"),
        ({"segments": LABELS * np.nan}, "whole numbers"),
        ({"segments": "scaterers"}, "segments: can't read scaterers"),
        ({"segments": LABELS, "method": "rise"}, "use auto or lime"),
        ({"segments": LABELS, "necessity_fill": "blur"}, "give only fill"),
    ],
)
def test_wrong_segments_are_refused(options, message, linear):
    with pytest.raises(masklight.InvalidInput, match=message):
        linear.explain(np.ones((16, 24)), **options)


def test_many_segments_get_more_masks_up_to_a_limit(load):
    model, image = load(graphs.any_size()), np.ones((40, 40))
    assert model.explain(image, segments=np.arange(1600).reshape(40, 40) // 16).forwards == 501
    with pytest.raises(masklight.LimitExceeded, match="1,600 values"):
        model.explain(image, segments=np.arange(1600).reshape(40, 40))


@pytest.mark.parametrize("kind", ["scatterers", "file"])
def test_the_library_the_sdk_and_the_command_rank_alike_and_the_figure_numbers_them(
    kind, simulated, client, tank, model_folder, tmp_path
):
    Image.fromarray(tank.regions).save(file := tmp_path / "labels.png")
    Image.fromarray(tank.pixels).save(image := tmp_path / "tank.png")
    segments = file if kind == "file" else kind
    expected = simulated.explain(image, segments=segments)
    printed = command(f"explain {image} --model {model_folder}/simulated.onnx --segments {segments} --json")
    for ranked in (
        client.explain("simulated", image, segments=segments).to_dict()["ranked"],
        json.loads(printed)["ranked"],
    ):
        assert [(each["label"], each["row"], round(each["effect"], 3)) for each in ranked] == [
            (each.label, each.row, round(each.effect, 3)) for each in expected.ranked
        ]
    first = next(text for text in expected.plot().axes[0].texts if text.get_text() == "1")
    assert first.get_position() == (expected.ranked[0].column + 0.5, expected.ranked[0].row + 0.5)
