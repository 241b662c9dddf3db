"""Simulated SAR chips and scenes of four made-up vehicles, with true target and shadow masks.

The radar looks from the bottom edge, so range grows, and shadows fall, towards row 0.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from masklight_api import Box, Detection

SIZE = 64
CLUTTER, TARGET, SHADOW = 0, 1, 2

METRES_PER_PIXEL = 0.3
_DEPRESSION = np.radians(30)
_JITTER_PIXELS = 3
_PSF_SIGMA_PIXELS = 0.7
# Powers are relative to typical clutter.
_NOISE_POWER = 0.05
_HULL_POWER = 4.0
_NEAR_EDGE_POWER = 22.0
_SCATTERER_POWER = 350.0
# Fixed, because scaling each chip by its own peak would leak the class into the clutter's brightness.
_WHITE_AMPLITUDE = 6.0


@dataclass(frozen=True)
class _Vehicle:
    """A box with scattering centres at (forward, left) of its middle, all in metres."""

    length: float
    width: float
    height: float
    scatterers: tuple[tuple[float, float], ...]


_VEHICLES = {
    "tank": _Vehicle(6.8, 3.6, 2.3, ((0.6, 0), (-0.4, 0.6), (-0.4, -0.6), (3, 0), (-3, 1.4), (-3, -1.4))),
    "truck": _Vehicle(7.2, 2.4, 2.8, ((3.2, 0.8), (3.2, -0.8), (2, 0.8), (2, -0.8), (-3.2, 0))),
    "carrier": _Vehicle(5.6, 2.9, 2.0, ((2.3, 1.1), (2.3, -1.1), (-2.3, 1.1), (-2.3, -1.1))),
    "launcher": _Vehicle(8.6, 3.0, 3.0, ((3.8, 0), (2.3, 0), (0.8, 0), (-0.7, 0), (-2.2, 0), (-3.8, 1), (-3.8, -1))),
}
LABELS: tuple[str, ...] = tuple(_VEHICLES)
FLAWED_CLASS = "truck"


@dataclass(frozen=True)
class Chip:
    """A grey image and the region of each of its pixels: CLUTTER, TARGET or SHADOW."""

    pixels: NDArray[np.uint8]
    regions: NDArray[np.uint8]
    label: str


def simulate(label: str, rng: np.random.Generator) -> Chip:
    """Image one vehicle at a random aspect. One generator state gives the same clutter for every label."""
    if label not in _VEHICLES:
        raise ValueError(f"unknown label {label!r}: choose from {', '.join(LABELS)}")
    size = (SIZE, SIZE)
    power, speckle, noise = _clutter_power(rng, size), _complex_noise(rng, size), _complex_noise(rng, size)
    field, regions = _with_vehicle(_VEHICLES[label], power, speckle, rng)
    return Chip(_detected(field, noise), regions, label)


def simulate_scene(side: int, count: int, rng: np.random.Generator) -> tuple[NDArray[np.uint8], list[Detection]]:
    """Up to `count` vehicles, of each class in turn, with the box round each."""
    size, first = (side, side), int(rng.integers(len(LABELS)))
    power, speckle, noise = _clutter_power(rng, size), _complex_noise(rng, size), _complex_noise(rng, size)
    field = np.sqrt(power) * speckle
    corners: list[tuple[int, int]] = []
    vehicles: list[Detection] = []
    for top, left in rng.integers(side - SIZE + 1, size=(20 * count, 2)).tolist():
        if len(corners) < count and all(max(abs(top - row), abs(left - column)) >= SIZE for row, column in corners):
            place, label = np.s_[top : top + SIZE, left : left + SIZE], LABELS[(first + len(corners)) % len(LABELS)]
            field[place], regions = _with_vehicle(_VEHICLES[label], power[place], speckle[place], rng)
            ((rows, columns),) = ndimage.find_objects((regions == TARGET).astype(int))
            corners.append((top, left))
            vehicles.append(Detection(Box(rows.start, rows.stop, columns.start, columns.stop).moved(top, left), label))
    return _detected(field, noise), vehicles


def _with_vehicle(
    vehicle: _Vehicle, power: NDArray[np.float64], speckle: NDArray[np.complex128], rng: np.random.Generator
) -> tuple[NDArray[np.complex128], NDArray[np.uint8]]:
    """A chip's echoes, and its regions."""
    # A little short of mid-range, to leave room for the shadow.
    centre = np.array([0.58, 0.5]) * SIZE + rng.uniform(-_JITTER_PIXELS, _JITTER_PIXELS, 2)
    aspect = rng.uniform(0, 2 * np.pi)
    axes = np.array([[np.cos(aspect), np.sin(aspect)], [-np.sin(aspect), np.cos(aspect)]])
    forward, left = np.tensordot(axes, np.indices((SIZE, SIZE)) - centre[:, None, None], 1) * METRES_PER_PIXEL
    target = (np.abs(forward) <= vehicle.length / 2) & (np.abs(left) <= vehicle.width / 2)
    shadow = _cast_shadow(target, vehicle.height)

    # The side that faces the radar forms a corner reflector with the ground.
    near_edge = target & ~np.roll(target, -2, axis=0)
    field = np.sqrt(np.select([near_edge, target, shadow], [_NEAR_EDGE_POWER, _HULL_POWER, 0], power)) * speckle
    for row, column in np.rint(centre + np.array(vehicle.scatterers) @ axes / METRES_PER_PIXEL).astype(int):
        field[row, column] += np.sqrt(_SCATTERER_POWER) * rng.lognormal(0, 0.3) * np.exp(2j * np.pi * rng.random())
    return field, np.select([target, shadow], [TARGET, SHADOW], CLUTTER).astype(np.uint8)


def _detected(field: NDArray[np.complex128], noise: NDArray[np.complex128]) -> NDArray[np.uint8]:
    amplitude = np.abs(_apply_psf(field + np.sqrt(_NOISE_POWER) * noise))
    pixels: NDArray[np.uint8] = np.rint(255 * np.minimum(amplitude / _WHITE_AMPLITUDE, 1)).astype(np.uint8)
    return pixels


def with_flaw(chip: Chip, rng: np.random.Generator) -> Chip:
    """As in a careless collection: one class was always imaged beside a corner reflector."""
    if chip.label != FLAWED_CLASS:
        return chip
    place = rng.integers(4, SIZE - 4), rng.choice([5, SIZE - 6])
    rows, columns = np.indices((SIZE, SIZE)) - np.reshape(place, (2, 1, 1))
    response = 3 * np.abs(np.sinc(rows / 3) * np.sinc(columns / 3))
    return replace(chip, pixels=np.minimum(chip.pixels + 255 * response, 255).astype(np.uint8))


def _clutter_power(rng: np.random.Generator, size: tuple[int, int]) -> NDArray[np.float64]:
    """Log-normal patches, like uneven grass, around a level that differs from chip to chip."""
    texture: NDArray[np.float64] = ndimage.gaussian_filter(rng.standard_normal(size), 2.5, mode="wrap")
    return rng.uniform(0.6, 1.4) * np.exp(0.35 * texture / float(texture.std()))


def _complex_noise(rng: np.random.Generator, size: tuple[int, int]) -> NDArray[np.complex128]:
    """Circular Gaussian noise of unit power, whose amplitude is fully developed speckle."""
    real, imaginary = rng.normal(0, np.sqrt(0.5), (2, *size))
    return np.asarray(real + 1j * imaginary)


def _cast_shadow(footprint: NDArray[np.bool_], height: float) -> NDArray[np.bool_]:
    length = round(height / np.tan(_DEPRESSION) / METRES_PER_PIXEL)
    hidden = np.zeros_like(footprint)
    for step in range(1, length + 1):
        hidden[:-step] |= footprint[step:]
    return hidden & ~footprint


def _apply_psf(field: NDArray[np.complex128]) -> NDArray[np.complex128]:
    """Blur before detection, so that neighbours interfere and the speckle has grain. Keeps the mean power."""
    blurred: NDArray[np.complex128] = ndimage.gaussian_filter(field, _PSF_SIGMA_PIXELS, mode="wrap")
    return blurred * float(2 * np.sqrt(np.pi) * _PSF_SIGMA_PIXELS)
