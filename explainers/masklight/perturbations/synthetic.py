"""Random fills that resemble a picture but copy no part of it, so that they can't carry a shortcut round it."""

from collections.abc import Iterator

import numpy as np

from masklight.core.arrays import Booleans, Floats, ascending_order
from masklight.images.chip import Chip
from masklight.images.filters import smoothed_round_the_edges
from masklight.images.scale import full_size
from masklight.perturbations.masks import GROUPS
from masklight.perturbations.separable import bilinear_basis

MOST_SHADES = 2**14  # background pixels that stand for them all
SHIFTS = 64  # pixels by which the draws of the ground differ in where they are cut out
CLOUD_CELLS = 4


def ground(chip: Chip, rng: np.random.Generator) -> Iterator[Floats]:
    """Speckle with the background's own histogram and size of grain: a Gaussian field, mapped by its quantiles."""
    relief, (height, width) = chip.relief, chip.size
    background, brightness = full_size(relief.background, relief.step, chip.size), chip.pixels.mean(axis=0)
    pixels = np.flatnonzero(background)
    pixels = pixels[:: 1 + len(pixels) // MOST_SHADES]
    shades = chip.tensor.reshape(len(chip.tensor), -1).take(pixels[ascending_order(brightness.take(pixels))], axis=1)
    shifts = [min(SHIFTS, 2 * side) for side in chip.size]
    noise = rng.standard_normal((height + shifts[0], width + shifts[1]), np.float32)
    field = smoothed_round_the_edges(noise, _grain_sigmas(brightness, background))
    speckle = shades.take((_normal_cdf(field / field.std()) * len(pixels)).astype(int), axis=1, mode="clip")
    while True:
        for top, left in rng.integers(shifts, size=(GROUPS, 2)).tolist():
            yield speckle[:, top : top + height, left : left + width]


def _normal_cdf(values: Floats) -> Floats:
    """To within 0.0002 (Page, 1977)."""
    shares: Floats = 0.5 + 0.5 * np.tanh(values * (0.7978846 + 0.0356774 * values**2))
    return shares


def _grain_sigmas(brightness: Floats, background: Booleans) -> Floats:
    """For each axis, the blur that makes white noise's neighbours as alike as the background's."""
    centred = np.where(background, brightness - brightness[background].mean(), 0)
    products = [np.vdot(plane[1:], plane[:-1]) for plane in (centred, centred.T)]
    correlations = np.clip(np.divide(products, np.vdot(centred, centred) or 1), 1e-3, 0.99)
    sigmas: Floats = np.sqrt(-0.25 / np.log(correlations))
    return sigmas


def cloud(chip: Chip, rng: np.random.Generator) -> Iterator[Floats]:
    """A smooth blend of colours from anywhere in the picture. Unlike a blur, it keeps nothing of what it hides."""
    rows, columns = (bilinear_basis(CLOUD_CELLS, side) for side in chip.size)
    colours = chip.tensor.reshape(len(chip.tensor), -1)
    while True:
        yield rows @ colours[:, rng.integers(colours.shape[1], size=(CLOUD_CELLS, CLOUD_CELLS))] @ columns.T
