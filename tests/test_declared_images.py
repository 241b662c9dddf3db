"""What an image file declares about its values is honoured."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from masklight import Box, InvalidInput
from tests import graphs
from tests.files import encoded, geotiff, matlab_file, mstar_file, sicd_file, tiff
from tests.helpers import noise, peak, seen

DECIBELS = 'sar = {detect = "db", samples = "db", clip = [-20, 0]}'
COUNTS = 'sar = {detect = "magnitude", clip = [0, 1000]}'
SWATH = np.arange(6) < 4  # the columns that hold data


@pytest.mark.parametrize("marker", [0, -9999, float("nan"), "-3.40282e+38"])
def test_no_data_is_black_and_reported(marker, load):
    stored = np.finfo(np.float32).min if isinstance(marker, str) else marker
    file = geotiff(np.where(SWATH, -10, stored).astype(np.float32) * np.ones((4, 1), np.float32), marker)
    model = load(graphs.any_size(), DECIBELS)
    np.testing.assert_array_equal(seen(model, file, input="radar")[0], [SWATH * 0.5] * 4)
    assert "33.3% of the chip is no-data" in model.predict(file, input="radar").warnings[0]
    assert not model.explain(file, input="radar", masks=4).backdrop.picture[:, ~SWATH].any()
    with pytest.raises(InvalidInput, match="all that the model would see of it is no-data"):
        model.predict(file, input="radar", window=Box(row_start=0, row_stop=4, column_start=4, column_stop=6))


@pytest.mark.parametrize(
    ("text", "stored", "expected"),
    [
        ("-1.#INF", -np.inf, 0),
        ("1.#INF00", np.inf, 0),
        ("1.#QNAN", np.nan, 0),
        ("-1.#IND", np.nan, 0),
        ("", 1, 1),
        ("None", 1, 1),
    ],
)
def test_no_data_as_windows_spells_it_or_left_blank(text, stored, expected, load):
    file = geotiff(np.array([[0.5, stored]] * 2, np.float32), text)
    np.testing.assert_array_equal(seen(load(graphs.any_size()), file)[0], [[0.5, expected]] * 2)


def test_broken_gdal_metadata_is_refused_only_if_it_describes_a_band(load):
    model, pixels = load(graphs.any_size()), np.full((4, 6), 51, np.uint8)
    file = tiff(pixels, extratags=[(42112, "s", 0, '<GDALMetadata><Item name="by">R & D</Item></GDALMetadata>')])
    np.testing.assert_allclose(seen(model, file), 0.2)
    with pytest.raises(InvalidInput, match="not well-formed"):
        model.predict(geotiff(pixels, None, [(0, "scale", 2), (0, "description", "R & D")]))


def with_palette_and_alpha(pixels, valid):
    image = Image.merge("PA", [Image.fromarray(pixels).convert("P"), Image.fromarray(255 * valid.astype(np.uint8))])
    image.putpalette(np.arange(256).repeat(3).tolist())
    return encoded(image, "TIFF")


def with_mask_page(pixels, valid):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(pixels, metadata=None)
        writer.write(valid, subfiletype=4, photometric="mask", metadata=None)
    return file.getvalue()


@pytest.mark.parametrize(
    "save",
    [
        lambda pixels, valid: encoded(np.dstack([pixels, 255 * valid.astype(np.uint8)])),
        lambda pixels, valid: encoded(np.where(valid, pixels, 7).astype(np.uint8), transparency=7),
        lambda pixels, valid: tiff(np.dstack([pixels] * 3 + [255 * valid.astype(np.uint8)]), extrasamples=[2]),
        lambda pixels, valid: geotiff(np.where(valid, pixels, 255).astype(np.uint8), 255),
        lambda pixels, valid: geotiff(np.where(valid, 255 - pixels, 0).astype(np.uint8), 0, photometric="miniswhite"),
        with_mask_page,
        with_palette_and_alpha,
    ],
)
def test_every_way_to_mask_pixels_makes_them_black(save, load):
    pixels, valid = np.full((4, 6), 51, np.uint8), np.tile(SWATH, (4, 1))
    np.testing.assert_allclose(seen(load(graphs.any_size()), save(pixels, valid))[0], 0.2 * valid, atol=1e-6)


def test_a_colour_is_no_data_only_if_all_its_bands_are(load):
    pixels = np.array([[[255, 0, 51], [255, 255, 255]]], np.uint8)
    found = seen(load(graphs.any_size(3)), geotiff(pixels, 255, photometric="rgb"))
    np.testing.assert_allclose(found[:, 0].T, [[1, 0, 0.2], [0, 0, 0]])


def test_each_band_has_its_own_scale_and_offset_and_no_data_is_a_stored_value(load):
    counts = np.array([[[100, 100], [0, 300]]], np.uint16)
    items = [(0, "scale", 0.1), (0, "offset", -20), (1, "scale", 0.05), (1, "offset", -20)]
    file = geotiff(counts, 0, items, photometric="minisblack", planarconfig="contig")
    found = seen(load(graphs.any_size(2), DECIBELS), file, input="radar")
    np.testing.assert_allclose(found[:, 0], [[0.5, 0], [0.25, 0.75]], atol=1e-6)


def test_bands_that_are_named_blue_first_are_put_in_order(load):
    items = [(band, "colorinterp", name) for band, name in enumerate(["Blue", "Green", "Red"])]
    file = geotiff(np.array([[[255, 51, 0]]], np.uint8), None, items, photometric="minisblack", planarconfig="contig")
    np.testing.assert_allclose(seen(load(graphs.any_size(3)), file).ravel(), [0, 0.2, 1])


@pytest.mark.parametrize("format", ["PNG", "TIFF", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_upright_as_pillow_does(orientation, format, load):
    exif = Image.Exif()
    exif[0x0112] = orientation
    pixels = np.kron(noise(2, 3), np.ones((8, 8), np.uint8))
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(pixels, exif=exif)))))
    found = seen(load(graphs.any_size()), encoded(pixels, format, exif=exif))[0]
    np.testing.assert_allclose(255 * found, expected, atol=2)


def test_a_maps_file_is_read_as_it_declares_too(load):
    model, weights = load(graphs.linear([[0.4, 0.3], [0.2, 0.1]]), 'layout = "nchw"'), np.array([[4, 3], [2, -99]])
    file = geotiff(-weights.astype(np.int16), 99, [(0, "scale", -0.5)])
    scored = model.evaluate(np.ones((2, 2)), file, target=0, steps=4, region=weights > 2)
    assert scored.proportion == pytest.approx(7 / 9)


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.uint32])
def test_counts_must_say_what_they_are_where_there_is_a_sar_table(dtype, load):
    model, counts = load(graphs.any_size(), COUNTS), np.full((4, 4), 250, dtype)
    with pytest.raises(InvalidInput, match=f'{dtype.__name__} values could be "pixels" or "radar"'):
        model.predict(counts)
    assert (seen(model, counts, input="radar") == 0.25).all()


def test_one_scatterer_does_not_hide_that_counts_were_read_as_dark_pixels(load):
    counts = np.full((32, 32), 300, np.uint16)
    counts[5, 5] = 30_000
    assert "radar counts need a sar table" in load(graphs.any_size()).predict(counts).warnings[0]


def test_real_and_imaginary_bands(load):
    bands = np.tile(np.array([-300, 400], np.int16), (5, 5, 1))
    for each in (bands, np.abs(bands)):
        with pytest.raises(InvalidInput, match='make them complex or set samples = "iq"'):
            load(graphs.any_size(), COUNTS).predict(each, input="radar")
    assert (seen(load(graphs.any_size(), COUNTS.replace("}", ', samples = "iq"}')), bands, input="radar") == 0.5).all()


@pytest.fixture
def corner_reader(load):
    """Class 0 if the top left of its 8×12 crop is bright."""

    def with_shadows(shadows):
        key = f', shadows = "{shadows}"' if shadows else ""
        contract = f'fit = "center-crop"\nsar = {{detect = "magnitude", clip = [0, 1]{key}}}'
        return load(graphs.linear(np.pad([[1.0]], ((1, 6), (2, 9)))), contract)

    return with_shadows


@pytest.mark.parametrize(
    ("save", "shadows", "turns"),
    [
        (sicd_file, "up", 2),
        (sicd_file, "down", 0),
        (sicd_file, "left", 3),
        (mstar_file, "left", 1),
        (mstar_file, "up", 0),
    ],
)
def test_a_chip_is_turned_as_the_model_expects_and_its_map_back(save, shadows, turns, corner_reader):
    upright = (0.1 + noise(11, 17) / 2550).astype(np.complex64)
    upright[2, 4] = 0.9j
    stored, model = np.rot90(upright, -turns), corner_reader(shadows)
    options = {"method": "occlusion", "patch": 1, "target": 0, "region": np.abs(stored) > 0.5}
    scored = model.evaluate(save(stored), **options, steps=96, ablation_fill="zero")
    assert (scored.score, scored.warnings) == (pytest.approx(0.9), [])
    assert peak(scored.explanation.saliency) == peak(np.abs(stored))
    assert (scored.deletion_curve[1], scored.ablations["target"].score, scored.proportion) == pytest.approx((0, 0, 1))


def test_without_the_key_a_sicd_chip_is_refused_if_turning_it_changes_its_class(corner_reader):
    model, samples = corner_reader(None), np.full((8, 12), 0.1, np.complex64)
    assert "the same either way; set shadows" in model.predict(sicd_file(samples)).warnings[0]
    samples[6, 9] = 0.9
    with pytest.raises(InvalidInput, match='it is 1 as it lies and 0 when turned; set shadows = "up"'):
        model.explain(sicd_file(samples), target=1)
    assert model.predict(mstar_file(samples)).warnings == []


def test_a_sample_file_gives_its_complex_image_and_other_matlab_files_must_be_clear(load):
    model, samples = load(graphs.any_size(), COUNTS), (noise(5, 7) * (0.6 + 0.8j)).astype(np.complex64)
    sample = matlab_file(complex_img=samples, complex_img_unshifted=samples[::-1], azimuth=12.0, target_name="t72")
    np.testing.assert_allclose(seen(model, sample)[0], noise(5, 7) / 1000, atol=1e-6)
    for file, message in (
        (matlab_file(hh=samples, vv=samples), "it holds the images hh, vv; save the one image alone"),
        (matlab_file(chip={"samples": samples}), "no image outside structs"),
        (b"MATLAB 7.3 MAT-file".ljust(600), "save it with the option -v7"),
    ):
        with pytest.raises(InvalidInput, match=message):
            model.predict(file)
