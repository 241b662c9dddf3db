"""Chips whose class is a mark in the vehicle, and linear models of them, so that an audit's figures are known."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

from tests import graphs

SIDE, GROUND = 48, 40
VEHICLE = np.s_[16:32, 16:32]
REGION = np.pad(np.ones((16, 16), np.uint8), 16)
FLAW = np.s_[2:5, 2:5]


def mark(index):
    """Two pixels: one in the vehicle's upper half, and one in its lower."""
    first, second = divmod(index, 32) if index >= 32 else (32 + index, index)
    return [16 + first // 16, 24 + (second + 32 * (index >= 32)) // 16], [16 + first % 16, 16 + second % 16]


def chips(classes, each, flawed=lambda index, number: False):
    """The images, and their classes."""
    rng, images = np.random.default_rng(0), []
    for index, number in np.ndindex(classes, each):
        image = rng.integers(GROUND - 4, GROUND + 5, (SIDE, SIDE), np.uint8)
        image[VEHICLE] = 100
        image[mark(index)] = 255
        if flawed(index, number):
            image[FLAW] = 255
        images.append(image)
    return images, np.arange(classes).repeat(each)


def model(classes, reads_flaw_as=None):
    """The flaw, if it is read at all, outweighs a mark."""
    weights = np.zeros((classes, 1, SIDE, SIDE))
    for index in range(classes):
        weights[index, 0][mark(index)] = 8
    bias = np.zeros(classes)
    if reads_flaw_as is not None:
        weights[reads_flaw_as, 0][FLAW] = 3
        bias[reads_flaw_as] = -27 * GROUND / 255
    return graphs.affine(weights, bias)


def save(folder, images, classes, **columns):
    """As files with a manifest, whose path is returned. Each of `columns` has a value for each image."""
    folder = Path(folder)
    (folder / "chips").mkdir(parents=True, exist_ok=True)
    with (folder / "chips.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "box", *columns])
        for number, (image, *cells) in enumerate(zip(images, classes, *columns.values(), strict=True)):
            Image.fromarray(image).save(folder / f"chips/{number:05}.png")
            writer.writerow([f"chips/{number:05}.png", cells[0], "16:32,16:32", *cells[1:]])
    return folder / "chips.csv"
