"""Masks of fragments that are kept at random, but some more readily than others."""

import numpy as np

from masklight.core.arrays import Floats

# A ramp, where a step would turn the last bit of a score into another mask in the next round.
STEEPNESS = 3


def leaning_masks(rng: np.random.Generator, shares: Floats, lean: Floats, mixing: Floats) -> Floats:
    """[masks, fragments]. Each mask keeps its share of the fragments: those where `lean` plus noise is highest.

    `mixing` turns independent noise into the fragments' own, so that neighbours tend to go together.
    """
    heights = rng.standard_normal((len(shares), len(lean)), np.float32) @ mixing + lean.astype(np.float32)
    ordered = np.sort(heights, axis=1)
    levels = np.concatenate([ordered[:, :1] - 1, ordered, ordered[:, -1:] + 1], axis=1)
    fractions, below = np.modf((1 - shares[:, None]) * (len(lean) + 1))
    places = below.astype(int) + np.arange(0, levels.size, levels.shape[1])[:, None]
    lower, upper = levels.take(places), levels.take(places + 1)
    kept: Floats = (STEEPNESS * (heights - lower - fractions * (upper - lower)) + 0.5).clip(0, 1).astype(np.float32)
    return kept
