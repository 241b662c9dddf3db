"""The cost of each image format and each kind of model, at a chip's size and at ten times its side."""

import functools
import tempfile
from pathlib import Path

import click
import numpy as np
import onnx
from PIL import Image
from sarkit import sicd

import masklight
from benchmarks.support import data
from benchmarks.support.inputs import inputs_of
from benchmarks.support.tables import show
from benchmarks.support.timing import medians
from tests import graphs
from tests.files import SAVED_AS, encoded, mstar_file, tiff

SAR = 'sar = {detect = "magnitude", clip = [0, 1]}\n'
PIXEL_FORMATS = SAVED_AS | {"JPEG": lambda pixels: encoded(pixels, "JPEG", quality=95)}


def sicd_file(samples):
    """With a real file's metadata, because sarkit reads none without its geometry."""
    with (data.DATA / "formats/nitf/sicd_50x50.nitf").open("rb") as file:
        metadata = sicd.NitfReader(file).metadata
    for axis, side in zip(("Rows", "Cols"), samples.shape, strict=True):
        metadata.xmltree.find(f"{{*}}ImageData/{{*}}Num{axis}").text = str(side)
    with tempfile.TemporaryFile() as file:
        with sicd.NitfWriter(file, metadata) as writer:
            writer.write_image(samples)
        file.seek(0)
        return file.read()


RADAR_FORMATS = {"complex TIFF": tiff, "raw MSTAR": mstar_file, "SICD": sicd_file}


def time_formats(graph, pixels, folder):
    models = {
        fit: masklight.load(graphs.save(graph, folder / f"{fit}.onnx", f'{SAR}fit = "{fit}"'), device="cpu")
        for fit in ("center-crop", "resize")
    }
    rows = {name: [name] for name in PIXEL_FORMATS | RADAR_FORMATS}
    for image in (pixels, np.tile(pixels, (10, 10))):
        samples = (image / 255 * np.exp(1j * image)).astype(np.complex64)
        files = {name: (save(image), "pixels") for name, save in PIXEL_FORMATS.items()}
        files |= {name: (save(samples), "radar") for name, save in RADAR_FORMATS.items()}
        for model in models.values():
            tasks = {
                name: functools.partial(inputs_of, model, content, input=kind)
                for name, (content, kind) in files.items()
            }
            for name, seconds in medians(tasks, rounds=9, settle=0).items():
                rows[name].append(f"{1000 * seconds:.1f}")
    headers = [f"{len(pixels) * times:,} px, {fit}" for times in (1, 10) for fit in models]
    show("Milliseconds to decode and fit", ["format", *headers], rows.values())


def time_kinds(networks, folder, rounds):
    rows = {kind: [kind] for kind in graphs.REWRITES}
    headers = []
    for graph, image, masks in networks:
        models = {kind: masklight.load(graphs.save_rewritten(graph, kind, folder), device="cpu") for kind in rows}
        tasks = {kind: functools.partial(models[kind].explain, image, method="rise", masks=masks) for kind in rows}
        seconds = medians(tasks, rounds, settle=0)
        headers.append(f"{len(image):,} px, {masks} masks ({1000 * seconds['original']:.0f} ms)")
        for kind, row in rows.items():
            row.append(f"{seconds[kind] / seconds['original']:.2f}")
    show("The time of rise over the original network's", ["kind", *headers], rows.values())


@click.command(help=__doc__)
@data.model_option("mstar_gapnet")
@data.images_option
@click.option("--rounds", default=5)
def main(model, images, rounds):
    (chip,) = data.stratified(images, 1)
    seen = inputs_of(masklight.load(model, device="cpu"), chip).chip.pixels[0]
    usual, large = onnx.load(model), onnx.load(model)
    for dim in large.graph.input[0].type.tensor_type.shape.dim[2:]:
        dim.dim_value *= 10  # which only a network with a pooled head can take
    with tempfile.TemporaryDirectory() as folder:
        time_formats(usual, np.asarray(Image.open(chip).convert("L")), Path(folder))
        time_kinds([(usual, seen, 960), (large, np.tile(seen, (10, 10)), 12)], Path(folder), rounds)


if __name__ == "__main__":
    main()
