"""An image's values as they were stored, before the contract makes pixels of them."""

from dataclasses import dataclass

from masklight.arrays import Array


@dataclass(frozen=True)
class Samples:
    values: Array
    format: str
    channels_last: bool = False  # known from the file; a bare array's axes have to be guessed
    alpha: bool | None = None  # whether the last channel is alpha; None where nothing says
    white: int | None = None  # the value of white, where the file uses fewer bits than its type has
