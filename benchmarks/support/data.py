"""Where the data lies, and which of it a benchmark uses."""

import itertools
import os
import random
import zlib
from pathlib import Path

import click

DATA = Path(os.environ.get("MASKLIGHT_TEST_DATA", "data"))
OUT = Path(__file__).parents[1] / "out"


def path_option(name, default, help):
    return click.option(name, type=click.Path(exists=True, path_type=Path), default=default, help=help)


def model_option(name):
    return path_option("--model", DATA / "models" / f"{name}.onnx", "An ONNX file, with its contract beside it.")


images_option = path_option("--images", DATA / "mstar/test", "A folder of class folders of chips.")
regions_option = path_option("--regions", DATA / "mstar/test_regions", "Their label images, in the same folders.")


def stratified(folder, count):
    """A seeded sample that takes from each class in turn, so that a smaller sample is a part of a larger one."""
    classes = [sorted(path.iterdir()) for path in sorted(folder.iterdir()) if path.is_dir()]
    for chips in classes:
        random.Random(0).shuffle(chips)
    return [chip for chips in itertools.zip_longest(*classes) for chip in chips if chip][:count]


def region_of(chip, regions):
    return regions / chip.parent.name / f"{chip.stem}.png"


def seed_of(image):
    """One for each image, or all would share one pattern of noise."""
    return zlib.crc32(f"{image.parent.name}/{image.name}".encode())


def photographs(count):
    return sorted((DATA / "voc/JPEGImages").iterdir())[:count]
