"""Names for the kinds of array that the library passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Booleans = NDArray[np.bool_]
Size = tuple[int, int]  # height, width
Dims = tuple[int | None, ...]  # None where any length will do


def shape_text(shape: tuple[object, ...]) -> str:
    return "×".join(map(str, shape)) or "a scalar"
