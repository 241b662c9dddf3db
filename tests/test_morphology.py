import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from masklight.images.filters import filtered, smoothed, smoothed_round_the_edges
from masklight.images.morphology import blobs_of, closed, filled, grown


@given(st.integers(1, 30), st.integers(1, 30), st.floats(0, 0.7), st.integers(1, 12))
def test_it_agrees_with_scipy(height, width, share, pixels):
    mask = np.random.default_rng(0).random((height, width)) < share
    np.testing.assert_array_equal(grown(mask, pixels), ndimage.maximum_filter(mask, 2 * pixels + 1))
    np.testing.assert_array_equal(closed(mask), ndimage.binary_closing(mask, iterations=2) | mask)
    np.testing.assert_array_equal(filled(mask), ndimage.binary_fill_holes(mask))
    np.testing.assert_array_equal(blobs_of(mask), ndimage.label(mask)[0])


@given(st.integers(1, 300), st.integers(1, 30), st.floats(0.2, 6))
def test_the_filters_agree_with_scipy(height, width, sigma):
    plane = np.random.default_rng(0).random((height, width), np.float32)
    for found, expected in [
        (smoothed(plane, sigma), ndimage.gaussian_filter(plane, sigma)),
        (smoothed(plane, sigma, "constant"), ndimage.gaussian_filter(plane, sigma, mode="constant")),
        (
            smoothed_round_the_edges(plane, np.array([sigma, 1])),
            ndimage.gaussian_filter(plane, (sigma, 1), mode="wrap"),
        ),
        (filtered(plane, (1.0, 2, 0, -4), (1.0,)), ndimage.correlate1d(plane, [1, 2, 0, -4], axis=0)),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-5)
