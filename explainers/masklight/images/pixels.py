"""From stored values to pixels in 0..1, with the channels that the model takes."""

from dataclasses import dataclass, field

import numpy as np

from masklight.contract.keys import Sar
from masklight.core.arrays import Array, Booleans, Floats
from masklight.core.errors import InvalidInput

OVERSHOOT = 0.25  # resampling filters leave 0..1 by a little
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
NEARLY_BLACK = 0.08
POWER_OF_AMPLITUDE = {"magnitude": 1, "intensity": 2, "quarter-power": 0.5}
GREY_SPREAD = 4 / 255  # JPEG leaves this much colour in a grey picture


@dataclass
class Notes:
    """What was done to an image, and what looked wrong with it."""

    conversion: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def check_finite(values: Array, field: str = "image", origin: tuple[int, int] = (0, 0)) -> None:
    """`origin` is where the values begin in the image as sent."""
    if values.dtype.kind in "fc" and not (finite := np.isfinite(values)).all():
        first = [int(index) for index in np.unravel_index(finite.argmin(), finite.shape)]
        first[:2] = [index + start for index, start in zip(first, origin, strict=False)]
        count = finite.size - np.count_nonzero(finite)
        raise InvalidInput(
            f"{field}: {count:,} values are NaN or infinite, the first at {first}; replace them, "
            "or declare them as no-data in a GeoTIFF"
        )


def check_pixels(values: Array) -> None:
    if values.dtype.kind == "c":
        raise InvalidInput('input: complex samples aren\'t pixels; say "radar", or leave it out')
    if values.dtype.kind == "i":
        raise InvalidInput(
            f"image: {values.dtype} values have no white level; convert them to uint8, uint16 or floats in 0..1, "
            'or set input to "radar" or "model"'
        )
    if values.dtype.kind == "f" and not (values.min() >= -OVERSHOOT and values.max() <= 1 + OVERSHOOT):
        raise InvalidInput(
            f"image: float pixels must be in 0..1, but these span {values.min():.4g} to {values.max():.4g}; divide "
            'them by their white level, or set input to "model" for a preprocessed tensor or "radar" for radar samples'
        )


def unit_pixels(values: Array, white: int | None, notes: Notes) -> Floats:
    pixels = values.astype(np.float32)
    if values.dtype.kind == "u":
        white = white or int(np.iinfo(values.dtype).max)
        notes.conversion.append(f"divided by {white}")
        pixels /= np.float32(white)
    return pixels


def radar_pixels(values: Array, missing: Booleans | None, sar: Sar, channels: int, notes: Notes) -> Floats:
    stored = "amplitude" if values.dtype.kind == "c" else sar.samples
    if stored == "iq":
        if values.shape[2] % 2:
            raise InvalidInput(f'image: samples = "iq" takes pairs of bands, but it has {values.shape[2]}')
        missing = None if missing is None else missing[..., 0::2] & missing[..., 1::2]
    elif values.dtype.kind != "c":
        _check_real_radar(values, stored, channels)
    with np.errstate(divide="ignore", over="ignore"):
        pixels = _detected(values, stored, sar.detect)
    low, high = sar.clip
    notes.conversion.append(f"radar {stored} detected as {sar.detect}, {low:g}..{high:g} mapped to 0..1")
    if (pixels < low).mean() > 0.5:
        notes.warnings.append("the chip is mostly clipped to black: check the contract's sar.clip against its samples")
    pixels.clip(low, high, out=pixels)
    pixels -= low
    pixels /= high - low
    if missing is not None:
        pixels[missing] = 0
    return pixels


def _check_real_radar(values: Array, stored: str, channels: int) -> None:
    as_iq = (
        'if these are real and imaginary bands, make them complex or set samples = "iq" in the contract\'s sar table'
    )
    if values.shape[2] == 2 * channels:
        raise InvalidInput(f"image: it has {values.shape[2]} channels, but the model takes {channels}; {as_iq}")
    if stored != "db" and values.min() < 0:
        as_db = 'if these are decibels, set samples = "db" in the contract\'s sar table'
        cure = as_db if values.shape[2] % 2 else f"{as_db}; {as_iq}"
        raise InvalidInput(f"image: radar {stored} can't be negative, but it reaches {values.min():.4g}; {cure}")


def _detected(values: Array, stored: str, detect: str) -> Floats:
    """A new float32 array. Each step works in place, as the samples may be a whole scene's."""
    if stored == "iq":
        result: Floats = np.hypot(values[..., 0::2], values[..., 1::2], dtype=np.float32, casting="unsafe")
    else:
        result = (
            np.abs(values).astype(np.float32, copy=False) if values.dtype.kind == "c" else values.astype(np.float32)
        )
    if stored == "db":
        if detect != "db":
            result *= POWER_OF_AMPLITUDE[detect] / 20
            np.power(10, result, out=result)
        return result
    power = 2 if stored == "intensity" else 1
    if detect == "db":
        np.log10(result, out=result)
        result *= 20 / power
    else:
        result **= POWER_OF_AMPLITUDE[detect] / power
    return result


def match_channels(pixels: Floats, wanted: int, *, radar: bool, notes: Notes) -> Floats:
    """Grey stays one channel, for the caller to repeat once it has the model's size."""
    found = pixels.shape[2]
    if found == wanted:
        return pixels
    if (found, wanted) == (1, 3):
        notes.conversion.append("grey repeated in 3 channels")
        return pixels
    if (found, wanted) == (3, 1) and not radar:
        spread = max(np.abs(pixels[..., channel] - pixels[..., 0]).max() for channel in (1, 2))
        notes.conversion.append("RGB to grey")
        if spread > GREY_SPREAD:
            notes.warnings.append("the image has colour but the model takes grey: it sees the luma")
        return np.einsum("hwc,c->hw", pixels, LUMA)[..., None] if spread else pixels[..., :1]
    raise InvalidInput(f"image: it has {found} channels, but the model takes {wanted}")


def warn_of_exposure(pixels: Floats, notes: Notes, *, wide_integers: bool) -> None:
    """In counts of 16 bits or more, a few strong scatterers mustn't hide that the rest is black."""
    if (pixels >= NEARLY_BLACK).mean() <= (0.01 if wide_integers else 0):
        notes.warnings.append(
            f"the chip is nearly black (its mean is {pixels.mean():.3g} of 1): check its bit depth and scaling"
            + ("; radar counts need a sar table in the model's contract" if wide_integers else "")
        )
    elif (pixels >= 1).mean() > 0.5:
        notes.warnings.append("the chip is mostly clipped to white: check its scaling")
