"""The graphs that render masks, and the sums made from their codes, against the papers' formulas in plain NumPy."""

import numpy as np
import pytest

from masklight.perturbations.fragments import FragmentMasks, enlarged
from masklight.perturbations.renderer import Renderer
from masklight.perturbations.separable import SPARSE_CELLS, random_bits, random_grids, sliding_windows
from masklight.perturbations.thresholds import ThresholdMasks
from tests import graphs
from tests.helpers import rise_masks

SIZE = (21, 30)


@pytest.fixture
def render(load):
    classifier = load(graphs.any_size(2)).black_box

    def rendered(masks, image=1, fill=0):
        image, fill = (np.full((2, *SIZE), values, np.float32) for values in (image, fill))
        renderer = Renderer(classifier.network.device, classifier.input, masks, image, fill)
        return renderer.render(np.arange(len(masks))).numpy()

    return rendered


def grids(rng, grid=4):
    masks = random_grids(rng, 40, SIZE, grid, 0.5)
    return masks, rise_masks(masks)


def fine_grids(rng):
    return grids(rng, SPARSE_CELLS)


def fragments(rng):
    masks = FragmentMasks(random_bits(rng, 40, 9, 0.5), rng.integers(0, 9, SIZE))
    return masks, np.stack([np.isin(masks.labels, np.flatnonzero(bits)) for bits in masks.kept])


def enlarged_fragments(rng):
    aligned, small = fragments(rng)
    masks = enlarged(aligned, 2, rng)
    large = small.repeat(3, axis=1).repeat(3, axis=2)
    crops = [mask[top:, left:][: SIZE[0], : SIZE[1]] for mask, (top, left) in zip(large, masks.offsets, strict=True)]
    return masks, np.stack(crops)


def windows(rng):
    corners = [(top, left) for top in (0, 7, 14) for left in (0, 7, 14, 21)]
    expected = np.ones((len(corners), *SIZE))
    for mask, (top, left) in zip(expected, corners, strict=True):
        mask[top : top + 10, left : left + 10] = 0
    return sliding_windows(SIZE, 10, 7), expected


@pytest.mark.parametrize("family", [grids, fine_grids, fragments, enlarged_fragments, windows])
def test_rendered_images_and_weighted_sums_equal_the_formulas(family, render):
    rng = np.random.default_rng(0)
    masks, expected = family(rng)
    image, fill = rng.random((2, 2, *SIZE))
    planes = expected[:, None].astype(float)
    np.testing.assert_allclose(render(masks, image, fill), planes * image + (1 - planes) * fill, atol=1e-6)
    weights = rng.normal(size=len(masks))
    np.testing.assert_allclose(masks.weighted_sum(weights), np.tensordot(weights, expected, 1), atol=1e-5)


def test_thresholds_keep_the_first_ranks_and_their_inverse_the_rest(render):
    ranks = np.random.default_rng(0).permutation(630).reshape(SIZE)
    masks = ThresholdMasks(ranks, np.array([0, 1, 300, 630]))
    kept = render(masks)[:, 0]
    assert kept.sum(axis=(1, 2)).tolist() == [0, 1, 300, 630]
    assert ranks[kept[2] == 1].max() == 299
    np.testing.assert_array_equal(render(masks.inverted())[:, 0], 1 - kept)


def test_grids_keep_cells_with_the_given_probability_and_use_every_offset():
    masks = random_grids(np.random.default_rng(0), 4000, SIZE, 4, 0.3)
    assert masks.cells.mean() == pytest.approx(0.3, abs=0.01)
    assert set(masks.offsets[:, 0]) == set(range(6))
    assert set(masks.offsets[:, 1]) == set(range(8))
