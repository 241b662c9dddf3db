"""The bytes of a part of a scene, which stand for the whole scene in a call whose window lies there."""

import io
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

SIGNATURE = b"\x93MASKLIGHT-CUT"


def pack_cut(header: dict[str, Any], values: NDArray[Any], valid: NDArray[Any] | None = None) -> bytes:
    """A line of JSON, then the values and any mask as .npy files. The header has at least `size` and `origin`."""
    file = io.BytesIO()
    file.write(SIGNATURE + json.dumps(header).encode() + b"\n")
    for array in (values, *([] if valid is None else [valid])):
        np.save(file, array, allow_pickle=False)
    return file.getvalue()
