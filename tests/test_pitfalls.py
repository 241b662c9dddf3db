"""Faults that users of similar tools report. The server's tests cover work that runs on after a deadline."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.special import softmax

import masklight
from masklight.backends.onnx.backend import load_graph
from masklight.calls.explain import make_recipe
from masklight.devices.device import Device
from masklight.model import Model
from tests import graphs
from tests.helpers import BLACK_BOX, FOR_CLASSIFIERS, inputs_of, noise

RISE = {"method": "rise", "masks": 60, "target": 0}


def segments(model, image, fragments):
    inputs = inputs_of(model, image)
    return make_recipe(inputs, "mfpp", {}).options.segment(inputs, fragments).labels


@pytest.mark.parametrize("channels", [1, 3])
def test_grey_images_work_with_grey_and_colour_models(channels, load):
    model, grey = load(graphs.cnn(channels)), noise(24, 32)
    first, *others = (model.explain(image, **RISE) for image in (grey, grey[..., None], np.dstack([grey] * 3)))
    for other in others:
        np.testing.assert_array_equal(other.saliency, first.saliency)


def test_a_channels_first_array_gives_the_same_upright_map(load):
    model, image = load(graphs.cnn()), noise(24, 32, 3)
    last, first = (model.explain(array, **RISE).saliency for array in (image, image.transpose(2, 0, 1)))
    assert last.shape == (24, 32)
    np.testing.assert_array_equal(first, last)


@pytest.mark.parametrize("method", ["rise", "c-rise", "mfpp"])
def test_no_array_of_all_the_masks_ever_exists(method, load):
    model = load(graphs.linear(np.full((224, 224), 1 / 224**2)))
    model.explain(noise(224, 224), method=method, masks=10)
    tracemalloc.start()
    try:
        model.explain(noise(224, 224), method=method, masks=20_000)
        assert tracemalloc.get_traced_memory()[1] < 20_000 * 224 * 224 * 4 / 100
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", BLACK_BOX)
def test_a_seed_gives_one_map_at_any_batch_size_or_load(method, simulated, tank):
    class OddDevice(Device):
        def batch_size(self, values_per_image):
            return 7

    path = simulated.black_box.folder / "simulated.onnx"
    odd = Model(load_graph(path, OddDevice("cpu", 3)), simulated.limits)
    with ThreadPoolExecutor(4) as threads:
        calls = [threads.submit(m.explain, tank.pixels, method=method, masks=100) for m in (simulated, odd) * 2]
    alone = simulated.explain(tank.pixels, method=method, masks=100).saliency
    for call in calls:
        np.testing.assert_allclose(call.result().saliency, alone, atol=1e-5 * np.abs(alone).max())


@pytest.mark.parametrize("ending", ["Identity", "Softmax", "LogSoftmax"])
def test_softmax_is_applied_exactly_once(ending, load):
    model = load(graphs.affine(np.zeros((3, 1, 8, 8)), [0.2, 0.3, 0.1], ending))
    np.testing.assert_allclose(model.predict(noise(8, 8)).probabilities, softmax([0.2, 0.3, 0.1]), atol=1e-6)


@pytest.mark.parametrize("method", BLACK_BOX)
@pytest.mark.parametrize("case", ["constant model", "constant image", "class that scores 0", "score hardly moves"])
def test_a_map_without_information_is_zero_and_says_so(case, method, load):
    slope = {"constant image": 1e-3, "score hardly moves": 1e-7}.get(case, 0)
    model = load(graphs.linear(np.full((16, 16), slope), 0 if case == "class that scores 0" else 0.6))
    image = np.full((16, 16), 0.5) if case == "constant image" else noise(16, 16)
    scored = model.evaluate(image, method=method, masks=100, fill="blur", target=0, region=noise(16, 16) > 99, steps=4)
    assert not scored.explanation.saliency.any()
    assert any("carries no information" in warning for warning in scored.warnings)
    assert np.isfinite([scored.overall, scored.proportion, *(drop.occlusion for drop in scored.drops)]).all()


def test_a_tiny_image_has_many_superpixels(load):
    digit = np.zeros((28, 28), np.uint8)
    digit[4:24, 12:16] = 255
    model = load(graphs.any_size())
    assert np.bincount(segments(model, digit, 50).ravel()).max() < 28 * 28 / 10
    assert model.explain(digit, method="mfpp", masks=50).options["levels"] == [50, 100, 196]


def test_segments_do_not_change_with_the_normalisation(load):
    plain, normalised = (
        segments(load(graphs.cnn(), contract), noise(24, 32, 3), 20)
        for contract in ("", 'channels = "bgr"\nscale = 255\nmean = [104, 117, 123]\nstd = [1, 9, 50]')
    )
    np.testing.assert_array_equal(plain, normalised)


def test_deletion_takes_all_channels_of_a_pixel(load):
    model = load(graphs.linear(np.full((3, 5, 5), 1 / 75)))
    curve = model.evaluate(np.ones((5, 5, 3)), noise(5, 5), target=0, steps=5).deletion_curve
    np.testing.assert_allclose(curve, [1, 0.8, 0.6, 0.4, 0.2, 0], atol=1e-6)


def test_red_stays_red_in_the_figure_of_a_bgr_model(load):
    red = np.zeros((24, 32, 3), np.uint8)
    red[..., 0] = 255
    explanation = load(graphs.cnn(), 'channels = "bgr"').explain(red, **RISE)
    figure = explanation.plot()
    assert figure.axes[0].images[0].get_array()[0, 0].tolist() == [255, 0, 0]


@pytest.mark.parametrize("method", [name for name in FOR_CLASSIFIERS if name != "cam"])
def test_a_float64_image_works_with_a_float32_model(method, load):
    model, image = load(graphs.cnn()), noise(24, 32, 3)
    bytes_, doubles = (model.explain(each, method=method, masks=50).saliency for each in (image, image / 255))
    np.testing.assert_allclose(doubles, bytes_, atol=1e-3 * np.abs(bytes_).max())


def test_a_batch_1_model_is_explained_with_no_wasted_forwards(tmp_path):
    model = masklight.load(graphs.save_rewritten(graphs.cnn(), "batch-1", tmp_path), device="cpu")
    assert model.explain(noise(24, 32, 3), **RISE).forwards == 61
