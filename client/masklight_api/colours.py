"""The colours of evidence: red for, blue against, and clear at zero."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def overlay(saliency: NDArray[np.floating[Any]]) -> NDArray[np.floating[Any]]:
    """RGBA for each value, relative to the map's largest in either direction."""
    scaled = saliency / (np.abs(saliency).max() or 1)
    strength = np.abs(scaled)
    return np.stack([1 + np.minimum(scaled, 0), 1 - strength, 1 - np.maximum(scaled, 0), 0.8 * strength**0.75], axis=-1)
