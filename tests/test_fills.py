import numpy as np
import pytest
from scipy import ndimage

from masklight import InvalidInput
from masklight.perturbations.fills import Fills, FillSettings
from tests import graphs
from tests.helpers import inputs_of, noise


def fill_of(model, image, name, region=None, **settings):
    inputs = inputs_of(model, image, region=region)
    return Fills(inputs.chip, model.black_box.input, inputs.regions).one(name, FillSettings(**settings))


def test_zero_is_the_models_zero_and_black_the_pixels(load):
    model = load(graphs.any_size(), "mean = 0.5\nstd = 0.25")
    assert (fill_of(model, noise(9, 9), "zero") == 0).all()
    assert (fill_of(model, noise(9, 9), "black") == -2).all()


def test_blur_leaves_the_channels_apart(load):
    image = np.zeros((41, 41, 3))
    image[20, 20, 0] = 1
    red, *others = fill_of(load(graphs.any_size(3)), image, "blur", blur_sigma=2)
    assert red[20, 20] == pytest.approx(1 / (2 * np.pi * 4), rel=1e-3)
    assert not np.any(others)


@pytest.mark.parametrize(("kind", "share_black", "mean"), [("gaussian", 0.159, 0.1083), ("exponential", 0, 0.1)])
def test_speckle_is_seeded_multiplicative_noise(kind, share_black, mean, load):
    model, grey = load(graphs.any_size()), np.full((200, 200), 0.1)
    first, again, other = (fill_of(model, grey, "speckle", noise=kind, seed=seed) for seed in (0, 0, 1))
    assert (first == 0).mean() == pytest.approx(share_black, abs=0.01)
    assert first.mean() == pytest.approx(mean, abs=0.002)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_clutter_takes_no_pixel_from_the_region_or_its_margin(load):
    region = np.zeros((60, 60), bool)
    region[25:40, 20:35] = True
    image = np.where(ndimage.binary_dilation(region, np.ones((7, 7))), 1, noise(60, 60) / 1000)
    fill = fill_of(load(graphs.any_size()), image, "clutter", region)
    assert fill.max() <= 0.2551
    assert fill.std() == pytest.approx(image[image < 1].std(), rel=0.1)


def test_clutter_without_a_region_still_hides_the_vehicle(simulated, tank):
    fill = fill_of(simulated, tank.pixels, "clutter")[0]
    background = tank.pixels[tank.regions == 0] / 255
    assert fill.max() < 0.6 < tank.pixels.max() / 255
    assert fill.mean() == pytest.approx(background.mean(), rel=0.1)


def test_clutter_takes_smaller_patches_rather_than_any_of_the_vehicle_and_is_refused_without_any(load):
    model, region = load(graphs.any_size()), np.pad(np.ones((50, 50), bool), 5)
    image = np.where(region, 1, 0.25)
    assert (fill_of(model, image, "clutter", region) == 0.25).all()
    everything = np.ones((60, 60), bool)
    with pytest.raises(InvalidInput, match="leaves no clutter; give tighter regions"):
        model.explain(image, fill="clutter", region=everything)
    scored = model.evaluate(image, image, target=0, region=everything, steps=2)
    assert (scored.ablations, "there are no ablations" in scored.warnings[0]) == ({}, True)


def test_ground_has_the_clutters_level_spread_and_grain_and_none_of_the_vehicle(load):
    def figures(pixels):
        return pixels.mean(), pixels.std(), np.corrcoef(pixels[1:].ravel(), pixels[:-1].ravel())[0, 1]

    clutter = 0.15 * np.hypot(*ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, 100, 100)), (0, 1, 1)))
    chip = clutter + np.pad(np.full((16, 16), 0.7), 42)
    fill = fill_of(load(graphs.any_size()), chip, "ground")[0]
    assert figures(fill) == pytest.approx(figures(clutter), rel=0.2)
    assert fill.max() < 0.6


def test_cloud_blends_the_pictures_own_colours(load):
    image = np.zeros((40, 40, 3))
    image[:20, :, 0] = image[20:, :, 2] = 1
    red, green, blue = fill_of(load(graphs.any_size(3)), image, "cloud")
    np.testing.assert_allclose([red + blue, green], [np.ones((40, 40)), np.zeros((40, 40))], atol=1e-6)
    assert 0 < np.abs(np.diff(red)).max() <= 0.1001
