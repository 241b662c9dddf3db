"""Files of detections, as pipelines, spreadsheets and GIS programs save them."""

import json

import pytest

from masklight import Box, InvalidInput, Limits
from masklight.images.formats import open_scene
from masklight.scenes.detections import read_sites
from masklight.scenes.grid import grid_of
from tests.scenes import PIXELS, UTM, on_earth, save_scene

PLACES = [(40, 250), (301, 7)]
BOX = Box(30, 51, 240, 266)
CLEAN = "row,column\n40,250\n301,7\n"


def points(crs="OGC:CRS84"):
    return [on_earth(row + 0.5, column + 0.5, crs) for row, column in PLACES]


def collection(geometries, crs=None):
    named = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    listed = [{"type": "Feature", "properties": None, "geometry": each} for each in geometries]
    return json.dumps({"type": "FeatureCollection", **named, "features": listed})


def of_points(coordinates, crs=None):
    return collection([{"type": "Point", "coordinates": each} for each in coordinates], crs)


def table(header, rows, delimiter=","):
    return "\n".join([header, *(delimiter.join(map(str, row)) for row in rows)])


@pytest.fixture
def read(tmp_path):
    def boxes(content, crs=None, scene=None):
        (tmp_path / "found").write_bytes(content if isinstance(content, bytes) else content.encode())
        source = save_scene(tmp_path / "scene.tif") if scene is None else scene
        opened = open_scene(source, Limits())
        sites = read_sites(tmp_path / "found", opened.size, lambda: grid_of(source, opened), crs)
        return [site.problem or site.detection.box for site in sites]

    return boxes


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\nRow; Column \n40;250\n;\n301,0;7,2\n",
        'Pass 7\n\n"id"\t"COL"\t"Row"\t\n1\t"250"\t"40"\t\n2\t7.0\t3.01E+02\t\n',
        ",row,column\n0,39.751,250.250\n1,301.0,7.0\n",
        "X,Y,row,column\n1,2,40,250\n3,4,301,7\n",
        "row_start,row_stop,column_start,column_stop,row,column\n,,,,40,250\n301,302,7,8,,\n",
        table("Longitude,Latitude", points()),
        table("lat;lon", [each[::-1] for each in points()], ";").replace(".", ","),
        of_points(points()),
        "\ufeff" + of_points([[*each, 12.5] for each in points()], "urn:ogc:def:crs:OGC:1.3:CRS84"),
        of_points(points(), "urn:ogc:def:crs:EPSG::4326"),  # GeoJSON has longitude first even so
        of_points(points("EPSG:3857"), "urn:ogc:def:crs:EPSG::3857"),
        of_points(points("EPSG:32634"), "http://www.opengis.net/def/crs/EPSG/0/32634"),
        of_points(points(UTM)),
        collection([{"type": "MultiPoint", "coordinates": [each]} for each in points()]),
    ],
)
def test_it_gives_the_clean_files_centres(content, read):
    assert read(content) == [Box.around(*place, 1) for place in PLACES]


def test_x_and_y_are_in_the_coordinate_system_that_is_given(read):
    assert read(table("X,Y", points("EPSG:3857")), "epsg:3857") == read(CLEAN)


def test_boxes_in_pixels_and_outlines_on_a_rotated_grid(read):
    ring = [on_earth(row, column) for row, column in [(30, 240), (51, 240), (51, 266), (30, 266), (30, 240)]]
    outlines = [{"type": "Polygon", "coordinates": [ring]}, {"type": "MultiPolygon", "coordinates": [[ring]]}]
    assert read(collection(outlines)) == [BOX, BOX]
    assert read('box\n"30:51,240:266"') == read("row_start,row_stop,column_start,column_stop\n30,51,240.0,266") == [BOX]


def test_a_bad_entry_fails_alone(read):
    geometries = [None, {"type": "Point", "coordinates": []}, {"type": "Point", "coordinates": [15, 95]}]
    none, empty, off_the_earth, good = read(collection([*geometries, {"type": "Point", "coordinates": points()[0]}]))
    assert none == empty == "its geometry isn't one point or one polygon"
    assert (off_the_earth.clipped(PIXELS.shape).size, good) == ((0, 0), Box.around(*PLACES[0], 1))
    assert read("row,column\n#N/A,5\n,5")[:2] == ["its row is '#N/A', which is no number", "its row is empty"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "isn't UTF-8"),
        ("", "no header has"),
        ("40,250\n301,7", "no header has"),
        ("x,y\n250,40", "could be pixels or map coordinates"),
        ('row,column\n"1,250",40', "decimals or thousands"),
        ("row;column\n1.250;40", "decimals or thousands"),
        ("row,column\n1,250,40", "line 2 has more cells"),
        (table("lat,lon", points()), "swapped"),
        (of_points([[250, 40]]), "none of its places lies in the scene"),
        (of_points(points("EPSG:3857")), "--crs"),
        (of_points(points(), "EPSG:1"), "EPSG"),
        (of_points(points(), "/etc/crs.wkt"), "isn't a name such as"),
        (of_points(points())[:-9], "isn't valid JSON"),
        ("[[40, 250]]", "no GeoJSON"),
    ],
)
def test_what_is_in_doubt_is_refused_with_its_cause(content, message, read):
    with pytest.raises(InvalidInput, match=message):
        read(content)


def test_places_on_the_earth_need_a_placed_scene(read):
    with pytest.raises(InvalidInput, match="no coordinate system; give a CSV with row,column"):
        read(of_points(points()), scene=PIXELS)
