"""Fragments stay small and follow edges, on any picture."""

import numpy as np
import pytest

from masklight.images.superpixels import quick_superpixels, superpixels, usual_settings
from tests.helpers import noise

WAYS = [quick_superpixels, lambda picture, fragments: superpixels(picture, fragments, *usual_settings(picture))]


@pytest.mark.parametrize("segment", WAYS)
@pytest.mark.parametrize("shape", [(224, 224, 3), (224, 224), (64, 64, 2), (5, 3000), (601, 515, 3)])
def test_no_fragment_floods_a_picture_of_noise(segment, shape):
    found = segment(noise(*shape).astype(np.float32) / 255, 100)
    shares = np.bincount(found.labels.ravel()) / found.labels.size
    assert found.labels.shape == shape[:2]
    assert 0 < shares.min() <= shares.max() < 0.09
    np.testing.assert_allclose(found.areas, shares, atol=0.005)


@pytest.mark.parametrize("segment", WAYS)
def test_a_large_pictures_fragments_follow_its_edges(segment):
    rows, columns = np.indices((1030, 770))
    disc = np.hypot(rows - 700, columns - 300) < 130
    found = segment(disc.astype(np.float32), 100)
    inside = np.bincount(found.labels.ravel(), disc.ravel()) / np.bincount(found.labels.ravel()) > 0.5
    assert (inside[found.labels] ^ disc).sum() < 0.12 * disc.sum()
    centre = np.average(found.centres[inside], axis=0, weights=found.areas[inside])
    np.testing.assert_allclose(centre, (700, 300), atol=10)
