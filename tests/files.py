"""The bytes of image and region files, in the forms that users bring."""

import io

import jbpy
import numpy as np
import scipy.io
import tifffile
from PIL import Image

VOC = """<annotation><size><width>16</width><height>10</height></size>
<object><name>dog</name><bndbox><xmin>9</xmin><ymin>3</ymin><xmax>14</xmax><ymax>5</ymax></bndbox></object>{}
</annotation>"""
CAT = "<object><name>cat</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2.0</xmax><ymax>11</ymax></bndbox></object>"


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, format, **options)
    return file.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def mstar_file(samples):
    rows, columns = samples.shape
    header = (
        "\n[PhoenixHeaderVer01.04]\nPhoenixHeaderLength= 00200\nnative_header_length= 0\n"
        f"NumberOfColumns= {columns}\nNumberOfRows= {rows}\n[EndofPhoenixHeader]\n"
    )
    return header.encode().ljust(200) + np.stack([np.abs(samples), np.angle(samples)]).astype(">f4").tobytes()


def matlab_file(compressed=True, **variables):
    file = io.BytesIO()
    scipy.io.savemat(file, variables, do_compression=compressed)
    return file.getvalue()


def sicd_file(samples, version="1.3.0", corners=()):
    """Of complex floats, with only the metadata that says how they are stored, and where they lie."""
    rows, columns = samples.shape
    points = "".join(f'<ICP index="{n}"><Lat>{y}</Lat><Lon>{x}</Lon></ICP>' for n, (x, y) in enumerate(corners, 1))
    xml = (
        f'<SICD xmlns="urn:SICD:{version}"><ImageData><PixelType>RE32F_IM32F</PixelType>'
        f"<NumRows>{rows}</NumRows><NumCols>{columns}</NumCols></ImageData>"
        f"<GeoData><ImageCorners>{points}</ImageCorners></GeoData></SICD>"
    ).encode()
    data, nitf = samples.astype(">c8").tobytes(), jbpy.Jbp()
    nitf["FileHeader"]["NUMI"].value = nitf["FileHeader"]["NUMDES"].value = 1
    image, extension = nitf["ImageSegments"][0], nitf["DataExtensionSegments"][0]
    fields = {"IID1": "SICD000", "NROWS": rows, "NCOLS": columns, "IC": "NC", "NBANDS": 2, "IMODE": "P", "NBPR": 1}
    for name, value in fields.items():
        image["subheader"][name].value = value
    image["Data"].size, extension["DESDATA"].size = len(data), len(xml)
    nitf.update_lengths()
    nitf.dump(file := io.BytesIO())
    for part, content in ((image["Data"], data), (extension["DESDATA"], xml)):
        file.seek(part.get_offset())
        file.write(content)
    return file.getvalue()


def geotiff(array, no_data=None, items=(), **options):
    """`items` are GDAL's, each as its band, role and value."""
    xml = "".join(
        f'<Item name="{role.upper()}" sample="{band}" role="{role}">{text}</Item>' for band, role, text in items
    )
    tags = [(42113, "s", 0, str(no_data))] * (no_data is not None)
    tags += [(42112, "s", 0, f"<GDALMetadata>{xml}</GDALMetadata>")] * bool(items)
    return tiff(array, extratags=tags, metadata=None, **options)


def tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def shuffled_palette(pixels):
    order = np.random.default_rng(0).permutation(256)
    image = Image.fromarray(order.argsort()[pixels].astype(np.uint8))
    image.putpalette(order.repeat(3).tolist())
    return image


SCALE_AND_OFFSET = [(0, "scale", 1 / 510), (0, "offset", 100 / 510)]
SAVED_AS = {
    "8-bit PNG": encoded,
    "16-bit PNG": lambda pixels: encoded(pixels.astype(np.uint16) * 257),
    "RGB PNG": lambda pixels: encoded(Image.fromarray(pixels).convert("RGB")),
    "RGBA PNG": lambda pixels: encoded(Image.fromarray(pixels).convert("RGBA")),
    "grey and alpha PNG": lambda pixels: encoded(Image.fromarray(pixels).convert("LA")),
    "palette PNG": lambda pixels: encoded(shuffled_palette(pixels)),
    "palette TIFF": lambda pixels: encoded(shuffled_palette(pixels), "TIFF"),
    "float TIFF": lambda pixels: tiff((pixels / 255).astype(np.float32)),
    "LZW TIFF": lambda pixels: tiff(pixels, compression="lzw"),
    "big-endian tiled TIFF": lambda pixels: tiff(pixels.astype(np.uint16) * 257, byteorder=">", tile=(16, 16)),
    "white-is-zero TIFF": lambda pixels: tiff(255 - pixels, photometric="miniswhite"),
    "planar TIFF": lambda pixels: tiff(np.stack([pixels] * 3), photometric="rgb", planarconfig="separate"),
    ".npy": npy,
    ".mat": lambda pixels: matlab_file(chip=pixels, azimuth=10.5, name="tank"),
    "uncompressed .mat of doubles": lambda pixels: matlab_file(False, chip=pixels / 255),
    "white-is-zero float TIFF": lambda pixels: tiff(1 - pixels / 255, photometric="miniswhite"),
    "scaled GeoTIFF": lambda pixels: geotiff(pixels.astype(np.int16) * 2 - 100, None, SCALE_AND_OFFSET),
    "float, Fortran-order .npy": lambda pixels: npy(np.asfortranarray(pixels / 255)),
}
