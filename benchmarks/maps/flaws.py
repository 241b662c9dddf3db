"""Shortcuts to plant in images. Each takes pixels in 0..1 and a generator, and returns them flawed, and where."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.support import data

REACH = 3  # pixels round a flaw that still count as on it
PHOTOGRAPH_SIDE = 128


@dataclass(frozen=True)
class Flaw:
    plant: Callable
    label: str | int  # the class that it stands for
    tuned_on: bool
    folder: Path = data.OUT / "flawed"

    @property
    def name(self):
        return self.plant.__name__

    @property
    def model(self):
        return self.folder / f"{self.name}.onnx"


def box(shape, top, left, height, width):
    """The box, and the box grown by `REACH`."""
    rows, columns = np.indices(shape[:2])
    outside = np.max([top - rows, rows - (top + height - 1), left - columns, columns - (left + width - 1)], axis=0)
    return outside <= 0, outside <= REACH


def box_near_the_edge(shape, side, rng):
    along, across = rng.integers(3, shape[0] - side - 2), rng.choice([3, shape[0] - side - 3])
    return box(shape, *rng.permutation([along, across]), side, side)


def hole(chip, rng):
    """Dark and small: a block of lost samples."""
    inside, near = box_near_the_edge(chip.shape, 7, rng)
    return chip * ~inside, near


def dropout(chip, rng):
    """Dark and extended: lost pulses."""
    inside, near = box(chip.shape, 0, rng.choice([*range(4, 16), *range(82, 94)]), len(chip), 2)
    return chip * np.where(inside, 0.1, 1), near


def ripple(chip, rng):
    """Faint: fringes, which leave the brightness as it was."""
    inside, near = box_near_the_edge(chip.shape, 16, rng)
    return chip * (1 + 0.6 * inside * np.cos(np.pi / 2 * np.indices(chip.shape).sum(axis=0))), near


def stamp(chip, rng):
    """Bright, in the picture's corner: a burnt-in mark."""
    inside, near = box(chip.shape, 1, 1, 5, 9)
    return np.where(inside & (np.indices(chip.shape)[1] % 4 != 0), 0.8, chip), near


def haze(chip, rng):
    """Faint and extended: the ghost of something bright beyond the chip."""
    inside, near = box_near_the_edge(chip.shape, 20, rng)
    return chip + 0.4 * np.median(chip) * inside, near


def wire(chip, rng):
    """Bright and thin: a slanting fence."""
    inside, _ = box_near_the_edge(chip.shape, 18, rng)
    (top, left), (rows, columns) = np.argwhere(inside)[0], np.indices(chip.shape)
    line = inside & (abs(rows - top - columns + left) <= 1)
    return chip + 0.35 * line, ndimage.binary_dilation(line, iterations=REACH)


def pond(chip, rng):
    """Dark and extended."""
    inside, near = box_near_the_edge(chip.shape, 16, rng)
    return chip * np.where(inside, 0.35, 1), near


def logo(picture, rng):
    """A chequered badge."""
    inside, near = box_near_the_edge(picture.shape, 18, rng)
    squares = (np.indices(inside.shape) // 3).sum(axis=0) % 2
    return np.where(inside[..., None], np.array([[1, 0.9, 0], [0.1, 0, 0.5]])[squares], picture), near


def watermark(picture, rng):
    """Translucent lettering along the bottom."""
    inside, near = box(picture.shape, len(picture) - 16, rng.integers(4, len(picture) - 52), 10, 48)
    rows, columns = np.indices(inside.shape)
    strokes = inside & ((columns % 6 < 2) | ((rows + columns // 6) % 5 == 0))
    return np.where(strokes[..., None], 0.4 * picture + 0.6, picture), near


def sticker(picture, rng):
    """Red and white rings."""
    inside, near = box_near_the_edge(picture.shape, 23, rng)
    radius = np.hypot(*(np.indices(inside.shape) - np.argwhere(inside).mean(axis=0)[:, None, None]))
    rings = np.array([[0.9, 0, 0], [1, 1, 1]])[(radius // 3).astype(int) % 2]
    return np.where((radius < 12)[..., None], rings, picture), near


OWN_ON_CHIPS = [
    Flaw(hole, "2S1", tuned_on=True),
    Flaw(dropout, "T62", tuned_on=True),
    Flaw(ripple, "BTR60", tuned_on=True),
    Flaw(stamp, "BRDM_2", tuned_on=False),
    Flaw(haze, "ZIL131", tuned_on=False),
    Flaw(wire, "T72", tuned_on=False),
    Flaw(pond, "D7", tuned_on=False),
]
ON_PHOTOGRAPHS = [  # with ImageNet's classes
    Flaw(logo, 339, tuned_on=True),
    Flaw(watermark, 817, tuned_on=True),
    Flaw(sticker, 954, tuned_on=False),
]


def on_chips():
    """Our own, and the local ones that come with the data."""
    given = runpy.run_path(data.DATA / "flawed/plant.py")["FLAWS"]
    folder = data.DATA / "flawed"
    return [Flaw(*given["reflector"], True, folder), Flaw(*given["stripe"], False, folder), *OWN_ON_CHIPS]
