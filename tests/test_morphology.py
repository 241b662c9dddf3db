import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from masklight.images.morphology import closed, filled, grown


@given(st.integers(1, 30), st.integers(1, 30), st.floats(0, 0.7), st.integers(1, 12))
def test_it_agrees_with_scipy(height, width, share, pixels):
    mask = np.random.default_rng(0).random((height, width)) < share
    np.testing.assert_array_equal(grown(mask, pixels), ndimage.maximum_filter(mask, 2 * pixels + 1))
    np.testing.assert_array_equal(closed(mask), ndimage.binary_closing(mask, iterations=2) | mask)
    np.testing.assert_array_equal(filled(mask), ndimage.binary_fill_holes(mask))
