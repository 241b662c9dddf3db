"""From stored values to pixels in 0..1, with the channels that the model takes."""

from dataclasses import dataclass, field

import numpy as np

from masklight.arrays import Array, Floats, shape_text
from masklight.contract.keys import Sar
from masklight.errors import InvalidInput
from masklight.images.samples import Samples

OVERSHOOT = 0.25  # resampling filters leave 0..1 by a little
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
GREY_SPREAD = 4 / 255  # JPEG leaves this much colour in a grey picture


@dataclass
class Notes:
    """What was done to an image, and what looked wrong with it."""

    conversion: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def channels_last(samples: Samples, channels: int, notes: Notes) -> Array:
    """The values as [height, width, channels]."""
    values = samples.values
    if values.ndim == 4 and len(values) == 1:
        values = values[0]
    if values.ndim == 2:
        return values[..., None]
    if values.ndim != 3:
        raise InvalidInput(
            f"image: give one image, height×width or height×width×channels, not {shape_text(samples.values.shape)}"
        )
    most = max(channels, 4)
    if not samples.channels_last and values.shape[0] <= most < values.shape[2]:
        notes.conversion.append("read as channels first")
        return values.transpose(1, 2, 0)
    return values


def check_finite(values: Array, field: str = "image") -> None:
    if values.dtype.kind in "fc" and not np.isfinite(values).all():
        bad = np.argwhere(~np.isfinite(values))
        raise InvalidInput(
            f"{field}: {len(bad):,} values are NaN or infinite, the first at {bad[0].tolist()}; replace them"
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
    if values.dtype.kind != "u":
        return values.astype(np.float32)
    white = white or int(np.iinfo(values.dtype).max)
    notes.conversion.append(f"divided by {white}")
    return values.astype(np.float32) / np.float32(white)


def radar_pixels(values: Array, sar: Sar, notes: Notes) -> Floats:
    stored = "amplitude" if values.dtype.kind == "c" else sar.samples
    real = np.abs(values.astype(np.complex128)) if values.dtype.kind == "c" else values.astype(np.float64)
    if stored != "db" and real.min() < 0:
        raise InvalidInput(
            f"image: radar {stored} can't be negative, but it reaches {real.min():.4g}; "
            'if these are decibels, set samples = "db" in the contract\'s sar table'
        )
    with np.errstate(divide="ignore", over="ignore"):
        amplitude = 10 ** (real / 20) if stored == "db" else np.sqrt(real) if stored == "intensity" else real
        exponent = {"magnitude": 1, "intensity": 2, "quarter-power": 0.5}.get(sar.detect)
        detected = amplitude**exponent if exponent else 20 * np.log10(amplitude)
    low, high = sar.clip
    notes.conversion.append(f"radar {stored} detected as {sar.detect}, {low:g}..{high:g} mapped to 0..1")
    if (detected < low).mean() > 0.5:
        notes.warnings.append("the chip is mostly clipped to black: check the contract's sar.clip against its samples")
    pixels: Floats = ((detected.clip(low, high) - low) / (high - low)).astype(np.float32)
    return pixels


def match_channels(pixels: Floats, wanted: int, *, alpha: bool | None, radar: bool, notes: Notes) -> Floats:
    found = pixels.shape[2]
    if found == wanted:
        return pixels
    if found > 1 and not radar:
        opaque = bool((pixels[..., -1] == 1).all())
        if alpha or (alpha is None and found in (2, 4) and opaque):
            notes.conversion.append("alpha dropped")
            if not opaque:
                notes.warnings.append("the image has transparent pixels: the model sees the colours stored under them")
            return match_channels(pixels[..., :-1], wanted, alpha=False, radar=radar, notes=notes)
    if (found, wanted) == (1, 3):
        notes.conversion.append("grey repeated in 3 channels")
        return np.repeat(pixels, 3, axis=2)
    if (found, wanted) == (3, 1) and not radar:
        spread = np.abs(pixels[..., 1:] - pixels[..., :1]).max()
        notes.conversion.append("RGB to grey")
        if spread > GREY_SPREAD:
            notes.warnings.append("the image has colour but the model takes grey: it sees the luma")
        return (pixels @ LUMA)[..., None] if spread else pixels[..., :1]
    raise InvalidInput(f"image: it has {found} channels, but the model takes {wanted}")


def warn_of_exposure(pixels: Floats, notes: Notes) -> None:
    if pixels.max() < 0.08:
        notes.warnings.append(
            f"the chip is nearly black (its brightest pixel is {pixels.max():.3g} of 1): "
            "check its bit depth and scaling"
        )
    elif (pixels >= 1).mean() > 0.5:
        notes.warnings.append("the chip is mostly clipped to white: check its scaling")
