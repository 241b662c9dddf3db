"""The bytes of image and region files, in the forms that users bring."""

import io

import numpy as np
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


def tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def shuffled_palette(pixels):
    order = np.random.default_rng(0).permutation(256)
    image = Image.fromarray(order.argsort()[pixels].astype(np.uint8))
    image.putpalette(order.repeat(3).tolist())
    return image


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
    "float, Fortran-order .npy": lambda pixels: npy(np.asfortranarray(pixels / 255)),
}
