"""Whatever a caller sends gets an answer or a refusal: never INTERNAL, and never NaN."""

import contextlib

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from masklight.methods import METHODS
from masklight.metrics.options import MetricOptions
from masklight_client import InvalidArgument
from masklight_client.wire import DTYPES
from tests.files import CAT, VOC, encoded, matlab_file, mstar_file, npy, sicd_file, tiff
from tests.helpers import FOR_CLASSIFIERS, noise

refusal = contextlib.suppress(InvalidArgument)
methods = st.sampled_from([name for name in FOR_CLASSIFIERS if name != "cam"])
fills = st.sampled_from(["zero", "black", "blur", "speckle", "clutter"])
any_array = arrays.arrays(st.sampled_from(DTYPES), arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6))
scalars = st.integers(-2, 40) | st.floats() | st.floats(0, 1) | st.booleans() | st.text(max_size=3) | fills
any_value = scalars | st.lists(scalars, max_size=3) | st.sampled_from([2**31, 2**53, 1e300])
SAMPLES = noise(6, 5) / 255j
RADAR_FILES = [
    mstar_file(SAMPLES),
    sicd_file(SAMPLES),
    b"MATLAB 5.0 MAT-file".ljust(124) + matlab_file(False, z=SAMPLES)[124:],
]


@st.composite
def damaged(draw, content):
    """With some stretches replaced, by digits as often as by anything."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        patch = draw(st.binary(max_size=4) | st.from_regex(rb"[-0-9]{1,11}", fullmatch=True))
        content = content[:start] + patch + content[start + draw(st.sampled_from([len(patch), 0, 1, 999])) :]
    return content


@settings(max_examples=150)
@given(
    size=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    dtype=st.sampled_from(["uint8", "uint16", "float16", "float32", "float64"]),
    model=st.sampled_from(["colour", "radar"]),
    method=methods,
    fill=fills,
    masks=st.integers(1, 30),
)
def test_any_valid_image_gets_a_finite_map_of_its_size(client, size, dtype, model, method, fill, masks):
    image = (noise(*size) / (255 if "float" in dtype else 1)).astype(dtype)
    assume(fill != "clutter" or min(size) > 20)  # a smaller image may have none
    found = client.explain(model, image, input="pixels", method=method, fill=fill, masks=masks)
    assert (found.saliency.shape, found.saliency.dtype) == (size, np.float32)
    assert np.isfinite(found.saliency).all()


@settings(max_examples=300)
@given(
    image=any_array,
    model=st.sampled_from(["colour", "radar"]),
    input=st.sampled_from([None, "pixels", "radar"]),
)
def test_any_array_is_explained_or_refused(client, image, model, input):
    with refusal:
        assert np.isfinite(client.explain(model, image, input=input, masks=4).saliency).all()


@settings(max_examples=150)
@given(saliency=arrays.arrays(st.sampled_from(DTYPES), (3, 4)), region=arrays.arrays(st.sampled_from(DTYPES), (3, 4)))
def test_any_map_and_region_are_scored_or_refused(client, saliency, region):
    for sent in (region, np.eye(3, 4, dtype=bool)):
        with refusal:
            scored = client.evaluate("colour", noise(3, 4), saliency, target=0, region=sent, steps=2)
            assert 0 <= scored.proportion <= 1 + 1e-9
            assert -1 <= scored.overall <= 1


@settings(max_examples=400)
@given(method=methods, data=st.data())
def test_any_option_is_used_or_refused(client, method, data):
    names = st.sampled_from([*METHODS[method].options.model_fields, *MetricOptions.model_fields])
    options = {"masks": 6, "steps": 2} | data.draw(st.dictionaries(names, any_value, min_size=1, max_size=2))
    with refusal:
        scored = client.evaluate("radar", noise(9, 12), method=method, region=noise(9, 12) % 3, **options)
        assert np.isfinite(scored.explanation.saliency).all()


@settings(max_examples=900)
@given(content=st.one_of(*map(damaged, RADAR_FILES)))
def test_a_damaged_radar_file_is_read_or_refused(client, content):
    with refusal:
        assert np.isfinite(client.predict("radar", content).probabilities).all()


@settings(max_examples=400)
@given(content=st.one_of(*(damaged(save(noise(6, 5))) for save in (encoded, tiff, npy, lambda a: encoded(a, "JPEG")))))
def test_any_other_damaged_file_is_read_or_refused(client, content):
    with refusal:
        assert np.isfinite(client.predict("colour", content).probabilities).all()


@settings(max_examples=150)
@given(content=damaged(VOC.format(CAT).encode()))
def test_a_damaged_voc_file_is_read_or_refused(client, content):
    with refusal:
        scored = client.evaluate("colour", noise(10, 16), noise(10, 16), target=0, region=content, metrics="location")
        assert 0 <= scored.proportion <= 1
