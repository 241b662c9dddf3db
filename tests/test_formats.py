"""Image files: ones made here, and third parties' against each format's reference library."""

import numpy as np
import png
import pytest
import tifffile
from PIL import Image, ImageOps
from sarkit import sicd

import masklight
from masklight import InvalidInput, Limits
from masklight.images.formats import read_samples
from tests.files import SAVED_AS, encoded, matlab_file, mstar_file, npy, sicd_file, tiff
from tests.helpers import noise


def read(source):
    return np.squeeze(read_samples(source, Limits()).values)


@pytest.mark.parametrize("form", SAVED_AS)
def test_one_chip_gives_the_same_map_in_every_format(form, client, tank):
    expected, found = (
        client.explain("simulated", image, method="rise", masks=50)
        for image in (tank.pixels, SAVED_AS[form](tank.pixels))
    )
    np.testing.assert_allclose(found.saliency, expected.saliency, atol=1e-6)
    assert found.warnings == []


def test_a_jpeg_is_turned_upright():
    pixels = np.zeros((16, 32), np.uint8)
    pixels[:8, :8] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    np.testing.assert_allclose(read(encoded(pixels, "JPEG", exif=exif)), np.rot90(pixels, -1), atol=2)


def test_complex_files():
    samples = (noise(6, 9) * np.exp(1j * noise(6, 9, seed=1))).astype(np.complex64)
    for content in (
        tiff(samples),
        npy(samples),
        mstar_file(samples),
        sicd_file(samples, "1.0.0"),
        matlab_file(z=samples),
    ):
        np.testing.assert_allclose(read(content), samples, atol=1e-3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (encoded(noise(9, 9), "BMP"), r"not a PNG, JPEG, TIFF, \.npy, \.mat, MSTAR or SICD file"),
        (encoded(noise(40, 40))[:600], "can't read this PNG file"),
        (encoded(noise(40, 40), "JPEG")[:600], "can't read this JPEG file"),
        (tiff(noise(40, 40))[:600], "can't read this TIFF file"),
        (npy(noise(40, 40))[:600], "can't read this NumPy file"),
        (npy(np.array([{}])), "it holds object, not numbers"),
        (mstar_file(noise(9, 9))[:-1], "it has 847 bytes, where its header describes 848"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_refused_with_its_cause(content, message):
    with pytest.raises(InvalidInput, match=message):
        read(content)


def test_third_party_pngs(data):
    """Against pypng, since Pillow would reduce 16-bit colour to 8 bits."""
    paths = sorted((data / "formats/png").iterdir())
    assert len(paths) >= 8
    for path in paths:
        _, height, rows, info = png.Reader(bytes=path.read_bytes()).asDirect()
        expected = np.vstack(list(rows)).reshape(height, -1, info["planes"]).squeeze()
        if info["bitdepth"] < 8:  # pypng honours the count of significant bits; a palette's colours are 8 bits each
            expected = np.asarray(Image.open(path).convert("RGB"))
        np.testing.assert_array_equal(read(path), expected, path.name)


def test_third_party_jpegs(data):
    paths = sorted((data / "formats/jpeg").iterdir())
    assert len(paths) >= 5
    for path in paths:
        np.testing.assert_array_equal(read(path), ImageOps.exif_transpose(Image.open(path)).convert("RGB"), path.name)
    upright = read(data / "formats/jpeg/Landscape_1.jpg").astype(int)
    for turned in (3, 6, 8):
        assert np.median(np.abs(read(data / f"formats/jpeg/Landscape_{turned}.jpg") - upright)) <= 2


def test_third_party_tiffs(data):
    paths = sorted((data / "formats/tiff").iterdir())
    assert len(paths) >= 12
    for path in paths:
        with tifffile.TiffFile(path) as file:
            expected, axes = file.asarray(), file.series[0].axes
        if path.name == "RGBA.uint16.tif":  # whose metadata names its bands blue, green, red and alpha
            expected = np.take(expected, [2, 1, 0, 3], axes.index("S"))
        np.testing.assert_array_equal(
            read(path), np.moveaxis(expected, 0, -1) if axes == "SYX" else expected, path.name
        )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_third_party_nitfs(data, caplog):
    for name in ("cropped_sicd_110.nitf", "sicd_50x50.nitf"):
        with (data / "formats/nitf" / name).open("rb") as file, sicd.NitfReader(file) as reader:
            stored = reader.read_image()
        expected = stored["real"] + 1j * stored["imag"] if stored.dtype.names else stored
        np.testing.assert_array_equal(read(data / "formats/nitf" / name), expected)
    caplog.clear()
    for name in ("cropped_sicd_040.nitf", "cropped_sicd_120.nitf"):  # versions that sarkit lacks
        content = (data / "formats/nitf" / name).read_bytes()
        pairs = read(content).view(np.float32)
        assert (pairs.shape, pairs.astype(">i2").tobytes() in content) == (
            (5, 10),
            True,
        )
    for name, product in {"cropped_sidd.nitf": "a SIDD product", "i_3128b.ntf": "a plain image"}.items():
        with pytest.raises(InvalidInput, match=f"it holds {product}, and only SICD is read"):
            read(data / "formats/nitf" / name)
    assert caplog.text == ""


def test_raw_mstar_chips_are_classed_rightly(data, tmp_path):
    source = data / "models/mstar_alexnet.onnx"
    (tmp_path / "net.onnx").write_bytes(source.read_bytes())
    table = '\nsar = {detect = "magnitude", clip = [0, 0.25]}'
    (tmp_path / "net.toml").write_text(source.with_suffix(".toml").read_text() + table)
    model = masklight.load(tmp_path / "net.onnx")
    (tmp_path / "net.toml").write_text(
        source.with_suffix(".toml").read_text() + table.replace("}", ', shadows = "up"}')
    )
    turning = masklight.load(tmp_path / "net.onnx")
    for name in ("T72_HB03787.015", "BMP2_HB03787.000", "BTR70_HB03787.004"):
        assert model.predict(data / "formats/mstar" / name).label == name.split("_")[0]
        samples = read(data / "formats/mstar" / name)
        assert turning.predict(sicd_file(samples[::-1, ::-1])).score == pytest.approx(model.predict(samples).score)
    slicy = (data / "formats/mstar/SLICY_HB14931.015").read_bytes()
    magnitudes = np.frombuffer(slicy[-8 * 54 * 54 : -4 * 54 * 54], ">f4").reshape(54, 54)
    np.testing.assert_allclose(np.abs(read(slicy)), magnitudes, rtol=1e-6)
