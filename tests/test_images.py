"""From an array to what the model sees, and from its map back to the image."""

import numpy as np
import pytest

from masklight import Box, InvalidInput, ModelError
from tests import graphs
from tests.helpers import noise, peak, seen

RISE = {"method": "rise", "masks": 100, "target": 0}


def test_a_cropped_chips_map_is_zero_where_the_model_never_looked(simulated, tank):
    found = simulated.explain(np.pad(tank.pixels, ((5, 6), (10, 10))), **RISE)
    expected = np.pad(simulated.explain(tank.pixels, **RISE).saliency, ((5, 6), (10, 10)))
    np.testing.assert_array_equal(found.saliency, expected)
    assert "center-crop to 64×64" in found.provenance.conversion


def test_a_resized_images_map_comes_back_at_its_own_size(load):
    model = load(graphs.patch_reader((20, 20), slice(2, 6), slice(14, 18)), 'fit = "resize"')
    saliency = model.explain(np.ones((60, 100)), method="occlusion", target=0).saliency
    row, column = peak(saliency)
    assert (saliency.shape, 6 <= row < 18, 70 <= column < 90) == ((60, 100), True, True)


def test_a_window_picks_a_chip_out_of_a_scene(simulated, tank):
    scene, regions = np.full((300, 400), np.nan), np.zeros((300, 400), np.uint8)
    window = Box(row_start=100, row_stop=164, column_start=7, column_stop=71)
    scene[window.slices], regions[window.slices] = tank.pixels / 255, tank.regions
    found = simulated.evaluate(scene, window=window, region=regions, **RISE)
    expected = simulated.evaluate(tank.pixels, region=tank.regions, **RISE)
    np.testing.assert_allclose(found.explanation.saliency, expected.explanation.saliency, atol=1e-6)
    assert found.proportion == pytest.approx(expected.proportion, abs=1e-5)


@pytest.mark.parametrize(
    ("table", "sample", "expected"),
    [
        ('detect = "magnitude", clip = [0, 10]', 3 + 4j, 0.5),
        ('detect = "intensity", clip = [0, 100]', 3 + 4j, 0.25),
        ('detect = "quarter-power", clip = [1, 5]', 4j, 0.25),
        ('detect = "db", clip = [-40, 0]', 0.1j, 0.5),
        ('detect = "db", clip = [-40, 0]', 0j, 0),
        ('detect = "magnitude", clip = [0, 2]', 5.0, 1),
        ('detect = "magnitude", clip = [0, 10], samples = "intensity"', 25.0, 0.5),
        ('detect = "magnitude", clip = [0, 1], samples = "db"', -20.0, 0.1),
    ],
)
def test_radar_samples_go_through_the_sar_table(table, sample, expected, load):
    model = load(graphs.any_size(), f"sar = {{{table}}}")
    np.testing.assert_allclose(seen(model, np.full((5, 5), sample), input="radar"), expected, atol=1e-6)


def test_real_floats_must_say_what_they_are_where_there_is_a_sar_table(load):
    model = load(graphs.any_size(), 'sar = {detect = "magnitude", clip = [0, 0.25]}')
    with pytest.raises(InvalidInput, match='could be "pixels" or "radar"'):
        model.predict(np.full((5, 5), 0.125))
    assert [seen(model, np.full((5, 5), 0.125), input=kind).max() for kind in ("pixels", "radar")] == [0.125, 0.5]
    with pytest.raises(InvalidInput, match='set samples = "db"'):
        model.predict(np.full((5, 5), -12.0), input="radar")


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.full((64, 64), 200.0), {}, r"must be in 0\.\.1, but these span 200 to 200; divide"),
        (np.pad([[np.nan]], ((2, 61), (3, 60))), {}, r"1 values are NaN or infinite, the first at \[2, 3"),
        (np.full((64, 64), np.inf), {"input": "model"}, "NaN or infinite"),
        (np.ones((64, 64), complex), {}, "need a sar table"),
        (np.ones((64, 64), np.int64), {}, "int64 values have no white level"),
        (np.ones((2, 64, 64, 1)), {}, "give one image"),
        (np.ones((64, 64, 5)), {}, "it has 5 channels, but the model takes 1"),
        (np.ones((0, 64)), {}, "no pixels"),
        (np.array([["a"]]), {}, "array of numbers"),
        (np.ones((65, 64)), {"input": "model"}, "must be 1×64×64, not 65×64"),
        (np.ones((64, 64)), {"input": "tensor"}, "input: choose pixels, radar or model"),
        (
            np.ones((64, 64)),
            {"window": Box(row_start=64, row_stop=128, column_start=0, column_stop=64)},
            "window: .*lies outside",
        ),
        ("missing.png", {}, r"can't read missing\.png"),
    ],
)
def test_a_bad_image_is_refused_with_its_cause(image, options, message, simulated):
    with pytest.raises(InvalidInput, match=message):
        simulated.predict(image, **options)


@pytest.mark.parametrize(
    ("image", "warning"),
    [
        (noise(64, 64).astype(np.uint16), "nearly black"),
        (np.ones((64, 64)), "mostly clipped"),
        (noise(64, 64, 3), "has colour but the model takes grey"),
    ],
)
def test_a_doubtful_image_gets_a_warning(image, warning, simulated, tank):
    (found,) = simulated.predict(image).warnings
    assert warning in found
    assert simulated.predict(tank.pixels).warnings == []


def test_bad_pixels_that_the_model_never_sees_do_no_harm(simulated, tank):
    padded = np.pad(tank.pixels / 255, 4, constant_values=np.nan)
    padded[0] = 9000
    assert simulated.predict(padded).score == pytest.approx(simulated.predict(tank.pixels).score)
    padded[10, 20] = np.inf
    with pytest.raises(InvalidInput, match=r"1 values are NaN or infinite, the first at \[10, 20"):
        simulated.predict(padded)


def test_the_centre_of_a_scene_is_not_explained_in_silence(simulated, tank):
    assert "the image looks like a scene" in simulated.predict(np.pad(tank.pixels, 100)).warnings[0]
    with pytest.raises(InvalidInput, match="it is 2064×2064, and the model sees only the central 64×64; give a window"):
        simulated.predict(np.pad(tank.pixels, 1000))


def test_nan_scores_under_a_mask_are_an_error(load):
    model = load(graphs.affine(np.ones((2, 1, 8, 8)), [-1e-3, 1], "Log"), 'output = "logits"')
    assert model.predict(np.ones((8, 8))).target == 1
    with pytest.raises(ModelError, match="NaN or infinite scores for this image or a masked copy"):
        model.evaluate(np.ones((8, 8)), noise(8, 8), target=0)
