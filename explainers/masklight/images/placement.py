"""Where the model's input lies in the image, and moving maps between the two."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from masklight.arrays import Array, Floats, Size, shape_text
from masklight.errors import InvalidInput
from masklight.images.box import Box, whole


@dataclass(frozen=True)
class Placement:
    image_size: Size  # of the window, if there is one
    seen: Box  # the part of it that the model sees
    model_size: Size

    def crop(self, values: Array) -> Array:
        return values[self.seen.slices]

    def to_model(self, plane: Array) -> Floats:
        return resize(self.crop(plane), self.model_size)

    def to_image(self, plane: Array) -> Floats:
        placed = np.zeros(self.image_size, np.float32)
        placed[self.seen.slices] = resize(plane, self.seen.size)
        return placed


def place(image_size: Size, model_size: Size, fit: str | None) -> Placement:
    if image_size == model_size or fit == "resize":
        return Placement(image_size, whole(image_size), model_size)
    sizes = f"image: it is {shape_text(image_size)}, but the model takes {shape_text(model_size)}"
    if fit is None:
        raise InvalidInput(f'{sizes}; set fit = "center-crop" or "resize" in its contract, or give a window')
    top, left = ((side - wanted) // 2 for side, wanted in zip(image_size, model_size, strict=True))
    if top < 0 or left < 0:
        raise InvalidInput(f'{sizes}, and "center-crop" can\'t enlarge it; send a larger chip')
    seen = Box(row_start=top, row_stop=top + model_size[0], column_start=left, column_stop=left + model_size[1])
    return Placement(image_size, seen, model_size)


def resize(plane: Array, size: Size) -> Floats:
    """Bilinear, and antialiased when it shrinks, as torchvision's Resize is."""
    floats = np.ascontiguousarray(plane, np.float32)
    if plane.shape == size:
        return floats
    return np.asarray(Image.fromarray(floats).resize(size[::-1], Image.Resampling.BILINEAR))
