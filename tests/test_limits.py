import io
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
import tifffile

from masklight import InvalidInput, LimitExceeded, Limits
from tests import graphs
from tests.files import encoded, mstar_file, npy
from tests.helpers import noise

SIDE = 30_000


def huge_png():
    content = encoded(noise(8, 8))
    header = b"IHDR" + struct.pack(">II", SIDE, SIDE) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def huge_jpeg():
    content = encoded(noise(8, 8), "JPEG")
    size = content.index(b"\xff\xc0") + 5
    return content[:size] + struct.pack(">HH", SIDE, SIDE) + content[size + 4 :]


def huge_tiff():
    file = io.BytesIO()
    tifffile.imwrite(file, noise(8, 8), metadata=None)
    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages[0].tags[tag].overwrite(SIDE)
    return file.getvalue()


def test_an_array_file_that_claims_more_than_it_holds_is_refused(simulated):
    with pytest.raises(InvalidInput, match="cut short"):
        simulated.predict(npy(noise(8, 8)).replace(b"(8, 8), }        ", b"(30000, 30000), }"))


def huge_mstar():
    return mstar_file(noise(8, 8)).replace(b"= 8\n", b"= 30000\n")


@pytest.mark.parametrize("make", [huge_png, huge_jpeg, huge_tiff, huge_mstar])
def test_a_file_that_claims_too_many_pixels_is_refused_before_it_is_decoded(make, simulated):
    content = make()
    tracemalloc.start()
    try:
        ours = r"image: 900,000,000 is over the limit of 33,554,432 pixels.*Limits.pixels="
        with pytest.raises(LimitExceeded, match="900000000 pixels.*tiled TIFF" if make is huge_jpeg else ours):
            simulated.predict(content)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("limit", "within", "beyond"),
    [
        ({"pixels": 100}, {"image": noise(10, 10)}, {"image": noise(10, 11)}),
        ({"bytes": 800}, {"image": np.ones((10, 10))}, {"image": np.ones((10, 11))}),
        ({"masks": 9}, {"masks": 9}, {"masks": 10}),
        ({"masks": 9}, {"method": "occlusion", "patch": 4, "stride": 3}, {"method": "occlusion", "patch": 1}),
        ({"targets": 2}, {"targets": [0, 1]}, {"targets": [0, 1, 2]}),
    ],
)
def test_each_limit_can_be_set(limit, within, beyond, load):
    model = load(graphs.any_size(), limits=Limits(**limit))
    usual = {"image": noise(10, 10), "method": "rise", "masks": 4}
    assert model.explain(**usual | within)
    with pytest.raises(LimitExceeded, match=f"Limits.{next(iter(limit))}="):
        model.explain(**usual | beyond)


def test_tight_limits_do_not_keep_a_model_from_being_served(load):
    model = load(graphs.cnn(), limits=Limits(pixels=24 * 32, masks=2, targets=1))
    model.warm_up()
    assert model.explain(noise(24, 32), fragments=4, masks=2).forwards == 3
