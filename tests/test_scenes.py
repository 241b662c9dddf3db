import json
import re
import subprocess
import sys

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.control import GroundControlPoint
from shapely.geometry import shape

import masklight
from masklight import Box, Detection, InvalidInput, Limits, explain_scene
from masklight.scenes.tiles import tiles_over
from masklight_cli.demo.samples import DETECTOR, MODEL
from masklight_cli.demo.simulator import simulate_scene
from tests import graphs
from tests.detector_graphs import of_bright_cells, picture, with_cells, with_layout
from tests.files import sicd_file, tiff
from tests.helpers import command, program
from tests.scenes import CENTRES, NORTH_UP, PIXELS, ROTATED, UTM, VEHICLES, features, on_earth, save_scene

GCPS = [GroundControlPoint(row, column, *ROTATED @ (column, row)) for row in (0, 160, 320) for column in (0, 320)]
QUICK = {"masks": 20}


@pytest.fixture(scope="module")
def detector():
    return masklight.load(DETECTOR, device="cpu")


@pytest.mark.parametrize(
    ("profile", "grid"),
    [({"transform": NORTH_UP}, NORTH_UP), ({}, ROTATED), ({"transform": None, "gcps": GCPS}, ROTATED)],
)
def test_each_map_lies_on_its_vehicle_to_the_pixel(profile, grid, simulated, tmp_path):
    scene, out = save_scene(tmp_path / "scene.tif", **profile), [tmp_path / "maps.tif", tmp_path / "found.geojson"]
    results = explain_scene(simulated, scene, CENTRES, out=out)

    expected = np.zeros(PIXELS.shape, np.float32)
    for centre, result, feature in zip(CENTRES, results, features(out[1]), strict=True):
        window = Box.around(*centre, 64)
        alone = simulated.explain(PIXELS, window=window)
        inside = window.clipped(PIXELS.shape)
        own = alone.saliency[inside.moved(-window.row_start, -window.column_start).slices]
        expected[inside.slices] = np.where(abs(own) > abs(expected[inside.slices]), own, expected[inside.slices])
        figures = [feature["properties"][key] for key in ("class", "score", "stability")]
        assert figures == [result.label, result.score, result.stability] == [alone.label, alone.score, alone.stability]
        assert feature["geometry"]["coordinates"] == pytest.approx(on_earth(*np.add(centre, 0.5), grid=grid), abs=1e-8)
    with rasterio.open(out[0]) as maps, rasterio.open(scene) as source:
        np.testing.assert_array_equal(maps.read(1), expected)
        assert (maps.crs, maps.transform, maps.nodata) == (source.crs, source.transform, 0)
        assert (maps.gcps[1], len(maps.gcps[0])) == (source.gcps[1], len(source.gcps[0]))


def test_gdals_own_programs_read_both_outputs(detector, tmp_path):
    scene = save_scene(tmp_path / "scene.tif")
    first, *_ = explain_scene(detector, scene, out=[tmp_path / "maps.tif", tmp_path / "found.geojson"])
    converted = ["-f", "GeoJSON", "-t_srs", UTM, tmp_path / "utm.geojson", tmp_path / "found.geojson"]
    subprocess.run([program("ogr2ogr"), *converted], check=True)
    outline = shape(features(tmp_path / "utm.geojson")[0]["geometry"])
    assert outline.area == pytest.approx(np.prod(first.box.size) * 0.3 * 0.25, rel=1e-3)
    asked = [
        program("gdallocationinfo"),
        "-valonly",
        "-geoloc",
        tmp_path / "maps.tif",
        *map(str, ROTATED @ tuple(np.add(first.box.centre[::-1], 0.5))),
    ]
    with rasterio.open(tmp_path / "maps.tif") as maps:
        assert float(subprocess.check_output(asked)) == pytest.approx(maps.read(1)[first.box.centre]) != 0
    assert shape(features(tmp_path / "found.geojson")[0]["geometry"]).exterior.is_ccw


@pytest.mark.parametrize("chip_size", [None, 128, 200])
def test_a_detector_finds_each_vehicle_once_whatever_the_tiles(chip_size, detector):
    scene, vehicles = simulate_scene(600, 16, np.random.default_rng(4))
    results = explain_scene(detector, scene, chip_size=chip_size, **QUICK)
    distances = np.abs(
        np.array([each.box.centre for each in results])[:, None] - [each.box.centre for each in vehicles]
    )
    assert (distances.max(axis=2) <= 4).sum(axis=0).tolist() == [1] * 16
    assert len({each.box.centre for each in results if each.score > 0.5}) <= 16


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("side", [10, 128, 129, 224, 225, 1000])
def test_an_object_of_a_quarter_tile_lies_whole_in_some_tile(side, fixed):
    tiles = tiles_over(Box(0, 5, 7, 7 + side), (128, 128), fixed=fixed)
    assert len(set(tiles)) == len(tiles)
    for start in range(7, 7 + side):
        assert any(each.column_start <= start and min(start + 32, 7 + side) <= each.column_stop for each in tiles)
    assert not fixed or {each.size for each in tiles} == {(128, 128)}


def test_a_detector_of_one_size_searches_a_window_for_a_class(load):
    scene = np.block([[picture(), picture(), picture(0)], [picture(), picture(0, 2), picture(2)]])
    model = load(with_layout("yolov8"), 'labels = ["a", "b"]')
    (found,) = explain_scene(model, scene, window=Box(64, 128, 64, 128), target="b", **QUICK)
    assert (found.box, found.label) == (Box(96, 120, 100, 120), "b")


def test_a_detector_explains_the_users_own_boxes_and_centres(load):
    model, scene = load(of_bright_cells(), 'detector = "yolov8"'), with_cells((704, 704), [(40, 3)])
    found, missed, nothing = explain_scene(
        model, scene, [(645, 50), Detection(Box(16, 32, 16, 32), "0"), (99, 99)], **QUICK
    )
    assert (found.box, found.score) == (Box(640, 656, 48, 64), pytest.approx(0.9526, abs=1e-3))
    assert missed.score < 0.1
    assert "finds nothing there" in nothing.error


def test_one_bad_detection_does_not_end_the_run(tmp_path):
    pixels = (PIXELS / 255).astype(np.float32)
    pixels[CENTRES[1]] = np.nan
    save_scene(tmp_path / "scene.tif", pixels)
    lines = ["row,column,score", *(f"{row},{column},0.5" for row, column in CENTRES[:3]), "9999,5", "x,5", "2,317"]
    (tmp_path / "found.csv").write_text("\n".join(lines))
    outputs = " ".join(f"--out {tmp_path}/out/all.{suffix}" for suffix in ("tif", "geojson", "png"))
    line = f"explain {tmp_path}/scene.tif --model {MODEL} --detections {tmp_path}/found.csv {outputs} --masks 20"

    printed = command(line, stream="output")

    assert "3 explained, 3 failed" in printed
    found = [each["properties"] for each in features(tmp_path / "out/all.geojson")]
    for each, expected in zip(
        found, [None, "line 3: .*NaN", None, "outside the scene", "no number", None], strict=True
    ):
        assert each["error"] is None if expected is None else re.search(expected, each["error"])
    assert (found[0]["input_score"], "no-data" in found[5]["warnings"]) == ("0.5", True)
    assert Image.open(tmp_path / "out/all.png").width > 500
    assert sorted(each.name for each in (tmp_path / "out").iterdir()) == ["all.geojson", "all.png", "all.tif"]


def test_no_data_is_neither_searched_nor_mapped(detector, simulated, tmp_path):
    row, column = CENTRES[0]
    pixels = np.pad(PIXELS.clip(1), ((0, 900), (0, 0)))
    pixels[row + 15 :] = 0
    scene = save_scene(tmp_path / "scene.tif", pixels, nodata=0)
    assert [each.error for each in explain_scene(detector, scene, **QUICK) if each.error] == []
    explain_scene(simulated, scene, [CENTRES[0]], out=tmp_path / "maps.tif")
    with rasterio.open(tmp_path / "maps.tif") as maps:
        assert (maps.read(1)[row + 14, column] != 0, maps.read(1)[row + 15 :].any()) == (True, False)


def test_a_box_is_cropped_or_scaled_as_the_contract_says(simulated, load):
    (cropped,) = explain_scene(simulated, PIXELS, [Box(100, 200, 51, 61)], **QUICK)
    assert cropped.window == Box(118, 182, 24, 88)
    scaling = load(graphs.cnn(), 'fit = "resize"')
    box, centre = explain_scene(scaling, PIXELS, [Box(100, 200, 51, 61), (50, 50)], **QUICK)
    assert (box.window, centre.window) == (box.box, Box.around(50, 50, (24, 32)))


def test_a_server_gets_only_chips(start_server, tmp_path):
    scene = save_scene(tmp_path / "scene.tif")
    (tmp_path / "found.csv").write_text("row,column\n" + "\n".join(f"{row},{column}" for row, column in CENTRES))
    line = f"explain {scene} --detections {tmp_path}/found.csv --json --model"
    served = command(f"{line} simulated --server {start_server(limits=Limits(bytes=20_000)).address}")
    assert json.loads(served) == json.loads(command(f"{line} {MODEL}"))
    assert [each["label"] for each in json.loads(served)] == [each.label for each in VEHICLES]


def test_a_sicd_scene_is_placed_by_its_corners(load, tmp_path):
    model = load(graphs.any_size(), 'sar = {detect = "magnitude", clip = [0, 255], shadows = "down"}')
    corners = [(10, 50), (10.001, 50), (10.001, 49.999), (10, 49.999)]
    scene = sicd_file(PIXELS[:101, :101] * 1j, corners=corners)
    (result,) = explain_scene(model, scene, [(25, 50)], chip_size=16, out=tmp_path / "found.geojson", **QUICK)
    assert features(tmp_path / "found.geojson")[0]["geometry"]["coordinates"] == pytest.approx(
        [10.0005, 49.99975], abs=1e-8
    )
    assert "approximate" in result.warnings[-1]


def test_a_scene_without_a_place_gets_none(simulated, tmp_path):
    (result,) = explain_scene(simulated, PIXELS, CENTRES[:1], out=[tmp_path / "a.geojson", tmp_path / "a.tif"], **QUICK)
    (feature,) = features(tmp_path / "a.geojson")
    assert (feature["geometry"], feature["properties"]["row_start"]) == (None, CENTRES[0][0])
    assert "no coordinate system" in result.warnings[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"detections": None}, "a classifier finds nothing itself"),
        ({"detections": [(999, 999)]}, "no detection could be explained; detection 1: .*outside"),
        ({"method": "guess"}, "there is no 'guess'"),
        ({"chip_size": 0}, "chip_size"),
        ({"region": Box(0, 9, 0, 9)}, "region: it applies to one chip"),
        ({"detections": ["here"]}, "detections: give"),
        ({"out": "maps.npy"}, "must end in"),
        ({"out": "scene.tif"}, "would be overwritten"),
    ],
)
def test_a_run_that_fails_leaves_earlier_outputs_as_they_were(arguments, message, simulated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "maps.tif").write_text("earlier")
    with pytest.raises(InvalidInput, match=message):
        explain_scene(simulated, save_scene("scene.tif"), **{"detections": CENTRES, "out": "maps.tif"} | arguments)
    assert {each.name for each in tmp_path.iterdir()} == {"maps.tif", "scene.tif"}
    assert (tmp_path / "maps.tif").read_text() == "earlier"


def test_a_tiff_that_a_gis_would_show_turned_is_refused(simulated, tmp_path):
    tags = [(274, "H", 1, 3), (33550, "d", 3, (1, 1, 0)), (33922, "d", 6, (0, 0, 0, 9, 9, 0))]
    with pytest.raises(InvalidInput, match="Orientation"):
        explain_scene(simulated, tiff(PIXELS, extratags=tags), CENTRES, out=tmp_path / "maps.tif")


def test_without_rasterio_only_coordinates_are_refused(simulated, monkeypatch, tmp_path):
    scene = save_scene(tmp_path / "scene.tif")
    monkeypatch.setitem(sys.modules, "rasterio", None)
    assert explain_scene(simulated, scene, CENTRES[:1], out=tmp_path / "sheet.png", **QUICK)[0].error is None
    with pytest.raises(InvalidInput, match=r"extra \[geo\]"):
        explain_scene(simulated, scene, CENTRES, out=tmp_path / "maps.tif")
