"""What a file of detections says of each, before it is placed in the scene."""

from dataclasses import dataclass
from typing import Any

from masklight.core.arrays import Floats


@dataclass(frozen=True)
class Mark:
    name: str
    points: Floats | None  # [count, 2] as x and y: a centre, or corners
    properties: dict[str, Any]
    problem: str = ""  # why it has no points


@dataclass(frozen=True)
class Marks:
    all: list[Mark]
    crs: str | None  # None for pixels
    crs_is_default: bool = False  # the file names none
