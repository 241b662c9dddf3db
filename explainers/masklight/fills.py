"""What a mask shows where it hides the image."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy import ndimage

from masklight.arrays import Booleans, Floats
from masklight.contract.inputs import InputSpec
from masklight.images.chip import Chip
from masklight.images.regions import Regions, segmented
from masklight.schema import AnyCase, Schema

Fill = Annotated[Literal["zero", "black", "blur", "speckle", "clutter"], AnyCase]
Seed = Annotated[int, Field(ge=0, lt=2**53)]  # exact in JSON

PATCH = 10
MARGIN = 3  # round the vehicle, whose outline would give its class away
FILL_STREAM = 1  # keeps a fill's random numbers apart from the masks'


class FillSettings(Schema):
    seed: Seed = 0
    blur_sigma: Annotated[float, Field(gt=0, le=100)] = 5
    noise: Annotated[Literal["gaussian", "exponential"], AnyCase] = "gaussian"


def make_fill(name: str, settings: FillSettings, chip: Chip, spec: InputSpec, regions: Regions | None) -> Floats:
    """An image in the model's input space."""
    rng = np.random.default_rng([settings.seed, FILL_STREAM])
    match name:
        case "zero":
            return np.zeros_like(chip.tensor)
        case "black":
            return spec.normalise(np.zeros_like(chip.pixels))
        case "blur":
            blurred: Floats = ndimage.gaussian_filter(chip.tensor, settings.blur_sigma, axes=(1, 2))
            return blurred
        case "speckle":
            noise = rng.normal(1, 1, chip.size) if settings.noise == "gaussian" else rng.exponential(1, chip.size)
            # A preprocessed tensor's pixels need not lie in 0..1.
            return spec.normalise((chip.pixels * noise).clip(min(0, chip.pixels.min()), max(1, chip.pixels.max())))
        case _:
            return clutter_patches(chip.tensor, _foreground(chip, regions), rng)


def grown(region: Booleans, chip: Chip) -> Booleans:
    """A region of the image in the model's pixels, with a margin."""
    wider: Booleans = ndimage.maximum_filter(chip.placement.to_model(region) > 0, 2 * MARGIN + 1)
    return wider


def _foreground(chip: Chip, regions: Regions | None) -> Booleans:
    known = regions if regions and regions.objects else segmented(chip)
    return grown(known.union(known.objects), chip)


def clutter_patches(image: Floats, foreground: Booleans, rng: np.random.Generator) -> Floats:
    """Tile the image with random patches of its own background: those that hold the least foreground."""
    _, height, width = image.shape
    side = max(1, min(PATCH, height // 4, width // 4))
    sums = np.pad(foreground.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    overlap = sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side]
    corners = np.argwhere(overlap == overlap.min())
    chosen = corners[rng.integers(len(corners), size=(-(-height // side), -(-width // side)))]
    rows, columns = np.ogrid[:height, :width]
    corner = chosen[rows // side, columns // side]
    return image[:, corner[..., 0] + rows % side, corner[..., 1] + columns % side]
