"""Cuts a call's window out of a large image, so that only the chip travels."""

import importlib.util
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from masklight_api import Box, MasklightError
from masklight_api.cuts import pack_cut
from masklight_api.options import Image
from masklight_client.errors import InvalidArgument, from_failure

WORTH_CUTTING = 2**20  # bytes


def cut_if_large(image: Image, window: Box) -> Image:
    """Files are decoded by the library. Without it they travel whole."""
    if not isinstance(image, bytes | str | os.PathLike):
        return _cut_array(np.asarray(image), window)
    try:
        size = len(image) if isinstance(image, bytes) else Path(image).stat().st_size
    except OSError:  # which reading it will report
        return image
    if size <= WORTH_CUTTING or not importlib.util.find_spec("masklight"):
        return image
    from masklight.images.formats import open_scene
    from masklight.images.formats.cut import CUTTING_LIMITS, cut_out

    try:
        return cut_out(open_scene(image, CUTTING_LIMITS), window)
    except MasklightError as error:
        raise from_failure(error.reason.value, str(error)) from None


def _cut_array(array: NDArray[Any], window: Box) -> Image:
    array = array[0] if array.ndim == 4 and len(array) == 1 else array
    if array.nbytes <= WORTH_CUTTING or array.ndim not in (2, 3) or array.dtype.kind not in "buifc":
        return array
    channels_first = array.ndim == 3 and array.shape[0] < min(array.shape[1:])
    scene = array.transpose(1, 2, 0) if channels_first else array
    inside = window.clipped(scene.shape[:2])
    if min(inside.size) <= 0:
        sides = f"{scene.shape[0]} rows and {scene.shape[1]} columns"
        raise InvalidArgument(f"window: {window} is empty, or lies outside the image of {sides}")
    place = {"size": scene.shape[:2], "origin": (inside.row_start, inside.column_start)}
    return pack_cut(place | {"channels_first": channels_first}, scene[inside.slices])
