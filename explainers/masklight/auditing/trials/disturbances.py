"""Changes that any fielded sensor brings: another gain, and a detection that is off centre."""

import functools

import numpy as np

from masklight.auditing.trials.cutout import clip_to_white
from masklight.core.arrays import Floats, Integers

GAIN_DECIBELS = 3
SHIFT = 0.05  # of each side


def with_other_gains(pixels: Floats) -> Floats:
    gains = 10 ** (np.array([-GAIN_DECIBELS, GAIN_DECIBELS], np.float32) / 20)
    return clip_to_white(np.multiply.outer(gains, pixels), pixels)


def shifted(pixels: Floats, seed: int) -> Floats:
    """Both ways along one diagonal, which the seed chooses."""
    _, height, width = pixels.shape
    ways = ((1, 1), (-1, -1)) if seed % 2 else ((1, -1), (-1, 1))
    return np.stack([pixels[:, _sources(height, down)].take(_sources(width, right), axis=2) for down, right in ways])


@functools.lru_cache
def _sources(side: int, direction: int) -> Integers:
    """For each line of the shifted image, that of the original. The edge is mirrored into the gap."""
    step = max(1, round(SHIFT * side))
    return np.pad(np.arange(side), step, "symmetric")[step - direction * step :][:side]
