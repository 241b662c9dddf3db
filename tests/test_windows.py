"""Windows of large files: only they are decoded, and only they travel."""

import csv

import numpy as np
import pytest
import rasterio

from masklight import Box, InvalidInput, LimitExceeded, Limits
from masklight.images.formats import open_scene, read_samples
from masklight.images.formats.cut import cut_out
from masklight_api.cuts import pack_cut
from masklight_client import Client, InvalidArgument
from tests import graphs
from tests.files import SAVED_AS, geotiff, npy, sicd_file, tiff
from tests.helpers import command, noise, seen

PIXELS, COLOURS = noise(150, 210), noise(150, 210, 3)
WINDOWS = [Box(0, 9, 0, 9), Box(30, 101, 60, 131), Box(141, 150, 190, 210)]
FILES = {name: lambda save=save: save(PIXELS) for name, save in SAVED_AS.items()} | {
    "tiled": lambda: tiff(PIXELS, tile=(32, 48), compression="zlib", predictor=True),
    "striped": lambda: tiff(PIXELS.astype(np.float32), rowsperstrip=7, compression="lzw", predictor=True),
    "planar tiles": lambda: tiff(COLOURS.transpose(2, 0, 1), tile=(32, 32), photometric="rgb", planarconfig="separate"),
    "a page a band": lambda: tiff(COLOURS.transpose(2, 0, 1), photometric="minisblack", compression="zlib"),
    "JPEG tiles": lambda: tiff(COLOURS, tile=(32, 32), compression="jpeg"),
    "one bit": lambda: tiff(PIXELS > 99, rowsperstrip=16),
    "BigTIFF": lambda: tiff(PIXELS * (1 + 1j), bigtiff=True, tile=(64, 64)),
    "SICD": lambda: sicd_file(PIXELS * (1 + 1j)),
    **{
        f"orientation {n}": lambda n=n: tiff(np.tile(PIXELS, (2, 1))[:210], tile=(32, 32), extratags=[(274, "H", 1, n)])
        for n in range(2, 9)
    },
}


@pytest.mark.parametrize("name", FILES)
def test_a_window_of_a_file_is_that_part_of_the_whole(name, tmp_path):
    (path := tmp_path / "scene").write_bytes(content := FILES[name]())
    whole, scene = np.atleast_3d(read_samples(content, Limits()).values), open_scene(path, Limits())
    for window in WINDOWS:
        np.testing.assert_array_equal(scene.part(window, Limits()).values, whole[window.slices])
        travelled = open_scene(cut_out(scene, window), Limits()).part(window, Limits())
        np.testing.assert_array_equal(travelled.decoded()[0], scene.part(window, Limits()).decoded()[0])


@pytest.mark.parametrize("layout", [{"tiled": True, "compress": "deflate"}, {"compress": "lzw"}, {}])
def test_a_window_of_a_geotiff_is_what_gdal_reads(layout, tmp_path):
    values, window = noise(700, 900).astype(np.uint16) + 1, Box(200, 300, 470, 570)
    shape = {"height": 700, "width": 900, "count": 1, "dtype": "uint16", "transform": rasterio.Affine.scale(2, -2)}
    with rasterio.open(tmp_path / "scene.tif", "w", nodata=0, sparse_ok=True, **shape, **layout) as file:
        file.write(values[:256, :512], 1, window=((0, 256), (0, 512)))
    with rasterio.open(tmp_path / "scene.tif") as file:
        expected = file.read(1, masked=True)[window.slices]
    found, missing = open_scene(tmp_path / "scene.tif", Limits()).part(window, Limits()).decoded()
    np.testing.assert_array_equal(found[..., 0], expected.filled(0))
    np.testing.assert_array_equal(missing[..., 0], expected.mask)


@pytest.mark.parametrize("save", [lambda a: a, npy, tiff, lambda a: tiff(a, tile=(64, 64), compression="zlib")])
def test_the_limits_apply_to_what_is_decoded(save, load, tmp_path):
    model, scene = load(graphs.any_size(), limits=Limits(pixels=80 * 80, bytes=80 * 80)), save(PIXELS)
    if isinstance(scene, bytes):
        (scene := tmp_path / "scene").write_bytes(save(PIXELS))
    np.testing.assert_array_equal(seen(model, scene, window=WINDOWS[1]), seen(model, PIXELS[WINDOWS[1].slices]))
    for window in (None, Box(0, 90, 0, 90), Box(-(10**9), 9, 0, 9)):
        with pytest.raises(LimitExceeded):
            model.predict(scene, window=window)


def test_a_window_over_the_edge_is_padded_with_no_data(simulated):
    window, padded, region = Box.around(5, 200, 64), np.zeros((64, 64), np.uint8), PIXELS > 128
    padded[27:, :42] = PIXELS[:37, 168:]
    found = simulated.explain(PIXELS, window=window, region=region)
    np.testing.assert_array_equal(seen(simulated, PIXELS, window=window), seen(simulated, padded))
    assert found.area_share["target"] == pytest.approx(region[:37, 168:].sum() / 64**2)
    assert f"{1 - 37 * 42 / 64**2:.1%} of the chip is no-data" in found.warnings[0]
    with pytest.raises(InvalidInput, match="lies outside the image of 150 rows"):
        simulated.predict(PIXELS, window=Box.around(190, 5, 64))
    with pytest.raises(InvalidInput, match="is no box"):
        simulated.predict(PIXELS, window=np.s_[-64:64, :64])


@pytest.mark.parametrize("form", ["array", "channels first", "file", "bytes"])
def test_only_the_chip_travels(form, simulated, start_server, tmp_path):
    scene, window = noise(1500, 1400), Box.around(1490, 700, 64)
    (tmp_path / "scene.tif").write_bytes(content := geotiff(scene, no_data=7, tile=(256, 256)))
    image = {"array": scene, "channels first": scene[None], "file": tmp_path / "scene.tif", "bytes": content}[form]
    with Client(start_server(limits=Limits(bytes=10**5)).address) as client:
        there, here = (each.explain(image, window=window) for each in (client.model("simulated"), simulated))
        with pytest.raises(InvalidArgument, match="lies outside the image of 1500 rows"):
            client.predict("simulated", image, window=Box.around(1600, 0, 64))
    np.testing.assert_allclose(there.saliency, here.saliency, atol=1e-6)
    assert (there.warnings, there.provenance.conversion) == (here.warnings, here.provenance.conversion)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"origin": (5, 0)}, "holds only rows 5:155"), ({"scales": [1, 2]}, "don't fit"), ({"size": (-1, 2)}, "size")],
)
def test_a_wrong_cut_is_refused(changes, message, simulated):
    with pytest.raises(InvalidInput, match=message):
        simulated.predict(pack_cut({"size": (999, 999), "origin": (0, 0)} | changes, PIXELS), window=Box(0, 64, 0, 64))


def test_a_manifest_lists_a_scene_once_for_each_window(simulated, tank, model_folder, tmp_path):
    scene = noise(400, 400) // 4
    scene[100:164, 200:264] = tank.pixels
    (tmp_path / "scene.tif").write_bytes(tiff(scene, tile=(64, 64)))
    rows = ['scene.tif,tank,"100:164,200:264"', 'scene.tif,truck,"-10:54,0:64"', 'scene.tif,tank,"500:564,0:64"']
    (tmp_path / "list.csv").write_text("\n".join(["path,label,window", *rows]))
    line = f"audit {tmp_path}/list.csv --model {model_folder}/simulated.onnx --out {tmp_path}/audit --max-pixels 9999"
    command(line)
    by_name = {row["path"]: row for row in csv.DictReader((tmp_path / "audit/results.csv").read_text().splitlines())}
    assert len(by_name) == 3
    assert float(by_name["scene.tif@r100-164_c200-264"]["score"]) == pytest.approx(
        simulated.predict(tank.pixels).score, abs=1e-4
    )
    assert "lies outside" in by_name["scene.tif@r500-564_c0-64"]["error"]
