"""What a mask shows where it hides the image."""

import functools
from typing import Annotated, Literal

import numpy as np
import scipy
from pydantic import Field

from masklight.contract.inputs import InputSpec
from masklight.core.arrays import Booleans, Floats
from masklight.core.call import checkpoint, reserving
from masklight.core.errors import InvalidInput
from masklight.core.schema import AnyCase, Schema
from masklight.images.chip import Chip
from masklight.images.morphology import grown
from masklight.images.regions import CLUTTER, Regions, segmented
from masklight.perturbations.masks import GROUPS
from masklight.perturbations.synthetic import cloud, ground

Fill = Annotated[Literal["zero", "black", "blur", "speckle", "clutter", "ground", "cloud"], AnyCase]
Seed = Annotated[int, Field(ge=0, lt=2**53)]  # exact in JSON
Sigma = Annotated[float, Field(gt=0, le=100)]

SYNTHETIC = {"ground": ground, "cloud": cloud}
RANDOM_FILLS = ("speckle", "clutter", *SYNTHETIC)
PATCH = 10
MARGIN = 3  # round the vehicle, whose outline would give its class away
FILL_STREAM = 1  # keeps a fill's random numbers apart from the masks'
BLUR_STEPS = 2**27  # multiplications between two checkpoints


class NoClutter(InvalidInput):
    pass


class FillSettings(Schema):
    seed: Seed = 0
    blur_sigma: Sigma = 5
    noise: Annotated[Literal["gaussian", "exponential"], AnyCase] = "gaussian"


class Fills:
    """One image's fills. Each is made once, since methods and metrics share them."""

    def __init__(self, chip: Chip, spec: InputSpec, regions: Regions | None = None) -> None:
        self._make = functools.cache(functools.partial(_make_fills, chip=chip, spec=spec, regions=regions))

    def one(self, name: str, settings: FillSettings) -> Floats:
        """One image, which for a random fill is one draw."""
        first: Floats = self._make(name, _only_of_fills(settings), draws=1, stream=0)[0]
        return first

    def for_sampling(self, name: str, settings: FillSettings, stream: int = 0) -> Floats:
        """For a random fill, one draw for each group of masks, so that the error bars include its randomness."""
        if name not in RANDOM_FILLS:
            return self.one(name, settings)
        return self._make(name, _only_of_fills(settings), draws=GROUPS, stream=stream)


def _only_of_fills(settings: FillSettings) -> FillSettings:
    """A method's options hold much else, which mustn't make the same fill count as another."""
    return FillSettings(seed=settings.seed, blur_sigma=settings.blur_sigma, noise=settings.noise)


def _make_fills(
    name: str, settings: FillSettings, chip: Chip, spec: InputSpec, regions: Regions | None, draws: int, stream: int
) -> Floats:
    """[draws, channels, height, width] in the model's input space. Each `stream` has random numbers of its own."""
    rng = np.random.default_rng([settings.seed, FILL_STREAM, stream])
    with reserving((draws + 6) * chip.tensor.nbytes + (name in ("clutter", "ground")) * 64 * chip.tensor[0].size):
        fills = np.zeros((draws, *chip.tensor.shape), np.float32)
        patches = ClutterPatches(_foreground(chip, regions)) if name == "clutter" else None
        synthetic = SYNTHETIC[name](chip, rng) if name in SYNTHETIC else None
        for fill in fills:
            checkpoint()
            if patches:
                fill[:] = patches.tiled(chip.tensor, rng)
            elif synthetic:
                fill[:] = next(synthetic)
            elif name == "speckle":
                fill[:] = spec.normalise(_speckled(chip.pixels, settings.noise, rng))
            elif name == "blur":
                fill[:] = _blurred(chip.tensor, settings.blur_sigma)
            elif name == "black":
                fill[:] = spec.normalise(np.zeros_like(chip.pixels))
        return fills


def _speckled(pixels: Floats, kind: str, rng: np.random.Generator) -> Floats:
    noise = rng.normal(1, 1, pixels.shape[1:]) if kind == "gaussian" else rng.exponential(1, pixels.shape[1:])
    # A preprocessed tensor's pixels need not lie in 0..1.
    speckled: Floats = (pixels * noise.astype(np.float32)).clip(
        min(0, float(pixels.min())), max(1, float(pixels.max()))
    )
    return speckled


def _blurred(image: Floats, sigma: float) -> Floats:
    """In slabs, so that a wide blur of a large image can be cancelled."""
    blurred = image.copy()
    for axis in (1, 2):
        for slab in np.array_split(blurred, 1 + int(8 * sigma * image.size / BLUR_STEPS), axis=3 - axis):
            checkpoint()
            scipy.ndimage.gaussian_filter1d(slab, sigma, axis, output=slab)
    return blurred


def in_model_pixels(region: Booleans, chip: Chip) -> Booleans:
    with reserving(12 * region.size):
        return chip.placement.to_model(region) > 0


def _foreground(chip: Chip, regions: Regions | None) -> Booleans:
    known = regions if regions and regions.objects else segmented(chip)
    return grown(in_model_pixels(known.union(known.objects), chip), MARGIN)


class ClutterPatches:
    """The squares that hold no foreground, of the largest side up to `PATCH` at which there are any."""

    def __init__(self, foreground: Booleans) -> None:
        height, width = foreground.shape
        sums = np.zeros((height + 1, width + 1), np.int32)
        foreground.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, out=sums[1:, 1:])
        for side in range(max(1, min(PATCH, height // 4, width // 4)), 0, -1):
            overlap = sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side]
            if (clear := overlap == 0).any():
                break
        else:
            raise NoClutter(
                f"fill: the objects and their margin of {MARGIN} pixels cover all that the model sees, which leaves no "
                f"clutter; give tighter regions, with the background named {CLUTTER!r}, or choose another fill"
            )
        self._corners = np.arange(foreground.size).reshape(height, width)[: len(clear), : clear.shape[1]][clear]
        self._tiles = (-(-height // side), -(-width // side))
        self._side = side

    def tiled(self, image: Floats, rng: np.random.Generator) -> Floats:
        """The image, covered with random patches of its own background."""
        chosen = self._corners[rng.integers(len(self._corners), size=self._tiles)]
        (_, height, width), steps = image.shape, np.arange(self._side)
        sources = (chosen[:, :, None] + steps).reshape(len(chosen), 1, -1) + width * steps[:, None]
        tiled: Floats = image.reshape(len(image), -1).take(
            sources.reshape(-1, sources.shape[2])[:height, :width], axis=1
        )
        return tiled
