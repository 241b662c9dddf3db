"""Masks of fragments that are kept at random, but some more readily than others."""

import numpy as np
from scipy.special import ndtr

from masklight.core.arrays import Floats, Integers
from masklight.perturbations.fragments import FragmentMasks

# A ramp, where a step would turn the last bit of a score into another mask in the next round.
STEEPNESS = 3
THRESHOLDS = np.linspace(8, -8, 25)


def leaning_masks(
    rng: np.random.Generator, count: int, labels: Integers, lean: Floats, kept: tuple[float, float]
) -> FragmentMasks:
    """Each keeps the fragments where `lean` plus unit noise is highest: a random share of them in the range `kept`."""
    # One draw, so that a longer run begins with a shorter one's masks.
    noise = rng.standard_normal((count, len(lean) + 1), np.float32)
    shares = kept[0] + (kept[1] - kept[0]) * ndtr(noise[:, :1])
    thresholds = np.interp(shares, ndtr(lean - THRESHOLDS[:, None]).mean(axis=1), THRESHOLDS)
    ramp = STEEPNESS * (noise[:, 1:] + lean.astype(np.float32) - thresholds.astype(np.float32)) + 0.5
    return FragmentMasks(ramp.clip(0, 1), labels)
