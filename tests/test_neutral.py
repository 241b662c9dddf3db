"""The score under fills that no method samples with."""

import json

import numpy as np
import pytest
from scipy import ndimage

from masklight.perturbations.imputation import imputed
from tests import graphs
from tests.helpers import command


def exactly_imputed(plane, kept):
    """ROAD's equations, solved as they stand."""
    weights = np.array([[1, 2, 1], [2, 0, 2], [1, 2, 1]]) / 12
    means = np.stack(
        [ndimage.correlate(unit.reshape(plane.shape), weights, mode="nearest").ravel() for unit in np.eye(plane.size)],
        axis=1,
    )
    equations = np.eye(plane.size) - ~kept.reshape(-1, 1) * means
    return np.linalg.solve(equations, (plane * kept).ravel()).reshape(plane.shape)


@pytest.mark.parametrize("blur", [0, 2, 5])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_imputation_keeps_what_is_visible_and_comes_close_to_the_exact_solution(blur, share, tank):
    plane = (tank.pixels[15:52, 11:52] / 255).astype(np.float32)
    field = ndimage.gaussian_filter(np.random.default_rng(0).random(plane.shape), blur)
    kept = field < np.quantile(field, share)
    ((found,),) = imputed(plane[None], kept[None])
    np.testing.assert_array_equal(found[kept], plane[kept])
    assert np.abs(found - exactly_imputed(plane, kept))[~kept].mean() < (0.25 if blur else 0.05) * plane.std()


def test_the_score_under_grey_has_its_closed_form_and_a_reversed_map_its_opposite(load):
    """The model reads the top quarter, which is white in an image whose mean is 0.25."""
    image, order = np.zeros((20, 20)), -np.arange(400.0).reshape(20, 20)
    image[:5] = 1
    model = load(graphs.linear(image[None] / 100))
    right, wrong = (model.evaluate(image, each, target=0, metrics="neutral") for each in (order, -order))
    assert right.neutral_by_fill["grey"] == pytest.approx(0.75 * (7 / 8 - 1 / 8), abs=1e-5)
    assert right.neutral == pytest.approx(np.mean(list(right.neutral_by_fill.values())))
    assert (wrong.neutral, right.forwards, right.overall) == (pytest.approx(-right.neutral, abs=1e-5), 81, None)


def test_it_comes_on_request_and_leaves_the_papers_scores_as_they_are(client, tank, model_folder, tmp_path):
    np.save(image := tmp_path / "tank.npy", tank.pixels)
    printed = json.loads(command(f"evaluate {image} --model {model_folder}/simulated.onnx --neutral --json"))
    plain, neutral = (client.evaluate("simulated", image, **options) for options in ({}, {"metrics": "neutral"}))
    assert plain.neutral is None
    assert (printed["overall"], printed["neutral"]) == pytest.approx((plain.overall, neutral.neutral), abs=1e-3)
