"""Maps that ignore the model. A method's score means something only where it beats theirs."""

import numpy as np

from masklight.core.arrays import Floats
from masklight.images.chip import Chip
from masklight.perturbations.separable import bilinear_basis

RANDOM_CELLS = 8
BASELINE_STREAM = 3


def baseline_maps(chip: Chip, seed: int) -> dict[str, Floats]:
    """Each of the model's input size."""
    height, width = chip.size
    cells = np.random.default_rng([seed, BASELINE_STREAM]).random((RANDOM_CELLS, RANDOM_CELLS))
    rows, columns = np.ogrid[:height, :width]
    distance = np.hypot((rows + 0.5) / height - 0.5, (columns + 0.5) / width - 0.5)
    return {
        "random": bilinear_basis(RANDOM_CELLS, height) @ cells @ bilinear_basis(RANDOM_CELLS, width).T,
        "centre": np.exp(-0.5 * (distance / 0.25) ** 2),
        "brightness": chip.pixels.mean(axis=0),
    }
