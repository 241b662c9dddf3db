"""Where the model's input lies in the image, and moving maps between the two."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from masklight.core.arrays import Array, Floats, Size, shape_text
from masklight.core.errors import InvalidInput
from masklight.images.box import whole
from masklight.images.scale import nearest
from masklight_api.box import Box

Bounds = tuple[float, float, float, float]  # left, top, right, bottom, as Pillow takes them


@dataclass(frozen=True)
class Placement:
    image_size: Size  # of the window, if there is one
    seen: Box  # the part of it that the model sees
    model_size: Size
    turns: int  # quarter turns anticlockwise, from the image to the model's input
    # A crop of a scaled image ends between pixels, and its filter reaches further. So a little more than `seen` is
    # read, and `bounds` places the crop in that, once it is turned.
    read: Box
    bounds: Bounds | None = None
    antialiased: bool = True  # as torchvision shrinks an image. OpenCV, and so every YOLO, doesn't.

    def crop(self, values: Array) -> Array:
        return values[self.seen.slices]

    def fit(self, plane: Array) -> Floats:
        """From a plane of the part that is `read`."""
        turned = np.rot90(plane, self.turns)
        return resize(turned, self.model_size, self.bounds) if self.antialiased else _sampled(turned, self.model_size)

    def to_model(self, plane: Array) -> Floats:
        return resize(np.rot90(self.crop(plane), self.turns), self.model_size)

    def labels_to_model(self, plane: Array) -> Array:
        return nearest(np.rot90(self.crop(plane), self.turns), self.model_size)

    def points_to_image(self, points: Floats) -> Floats:
        """Of [points, 2], as rows and columns."""
        shares = (points + 0.5) / self.model_size
        for _ in range(self.turns % 4):
            shares = np.column_stack([shares[:, 1], 1 - shares[:, 0]])
        placed: Floats = shares * self.seen.size - 0.5 + (self.seen.row_start, self.seen.column_start)
        return placed

    def points_to_model(self, points: Floats) -> Floats:
        shares = (points + 0.5 - (self.seen.row_start, self.seen.column_start)) / self.seen.size
        for _ in range(self.turns % 4):
            shares = np.column_stack([1 - shares[:, 1], shares[:, 0]])
        placed: Floats = shares * self.model_size - 0.5
        return placed

    def to_image(self, plane: Array) -> Floats:
        placed = np.zeros(self.image_size, np.float32)
        placed[self.seen.slices] = resize(np.rot90(plane, -self.turns), self.seen.size)
        return placed


def place(
    image_size: Size,
    wanted: tuple[int | None, int | None],
    fit: str | None = None,
    short_side: int | None = None,
    turns: int = 0,
    letterbox: str | None = None,
) -> Placement:
    """`wanted` is the model's height and width, with None where any will do."""
    size = (image_size[1], image_size[0]) if turns % 2 else image_size
    model_size = (wanted[0] or size[0], wanted[1] or size[1])
    bounds = None
    if letterbox:  # with the rounding of YOLOX, which aligns top-left, or else of Ultralytics
        factor, rounded = min(model_size[0] / size[0], model_size[1] / size[1]), round if letterbox == "centre" else int
        height, width = (max(1, rounded(side * factor + 1e-6)) for side in size)
        return Placement(image_size, whole(image_size), (height, width), turns, whole(image_size), antialiased=False)
    if fit == "resize-crop":
        seen, read, bounds = _scaled_crop(size, model_size, short_side)
    elif size == model_size or fit == "resize":
        seen = read = whole(size)
    else:
        seen = read = _central_crop(size, model_size, fit)
    seen, read = (_turned_back(box, size, turns) for box in (seen, read))
    return Placement(image_size, seen, model_size, turns, read, bounds)


def _central_crop(size: Size, model_size: Size, fit: str | None) -> Box:
    sizes = f"image: it is {shape_text(size)}, but the model takes {shape_text(model_size)}"
    if fit is None:
        raise InvalidInput(
            f'{sizes}; set fit = "center-crop" or "resize" or "resize-crop" or "letterbox" in its contract, '
            "or give a window"
        )
    top, left = ((side - wanted) // 2 for side, wanted in zip(size, model_size, strict=True))
    if top < 0 or left < 0:
        raise InvalidInput(f'{sizes}, and "center-crop" can\'t enlarge it; send a larger chip')
    return _box(left, top, left + model_size[1], top + model_size[0])


def _scaled_crop(size: Size, model_size: Size, short_side: int | None) -> tuple[Box, Box, Bounds]:
    """With the rounding of torchvision's Resize and CenterCrop."""
    factor = max((short_side or 0) / min(size), model_size[0] / size[0], model_size[1] / size[1])
    edges, margins = [], []
    for side, wanted in zip(size[::-1], model_size[::-1], strict=True):
        scaled = max(wanted, int(side * factor + 1e-6))
        start, step = round((scaled - wanted) / 2), side / scaled
        edges.append((start * step, min(side, (start + wanted) * step)))
        margins.append(max(1, step))
    (left, right), (top, bottom) = edges
    seen = _box(round(left), round(top), round(right), round(bottom))
    if not min(seen.size):
        seen = _box(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))
    first = [max(0, math.floor(edge - margin)) for edge, margin in zip((left, top), margins, strict=True)]
    read = _box(*first, min(size[1], math.ceil(right + margins[0])), min(size[0], math.ceil(bottom + margins[1])))
    return seen, read, (left - first[0], top - first[1], right - first[0], bottom - first[1])


def _box(*edges: int) -> Box:
    left, top, right, bottom = edges
    return Box(row_start=top, row_stop=bottom, column_start=left, column_stop=right)


def _turned_back(box: Box, size: Size, turns: int) -> Box:
    for _ in range(turns):
        box = _box(size[0] - box.row_stop, box.column_start, size[0] - box.row_start, box.column_stop)
        size = (size[1], size[0])
    return box


def resize(plane: Array, size: Size, bounds: Bounds | None = None) -> Floats:
    """Bilinear, and antialiased when it shrinks, as torchvision's Resize is."""
    floats = np.ascontiguousarray(plane, np.float32)
    if plane.shape == size and bounds is None:
        return floats
    return np.asarray(Image.fromarray(floats).resize(size[::-1], Image.Resampling.BILINEAR, bounds))


def _sampled(plane: Array, size: Size) -> Floats:
    """Bilinear, from the four nearest pixels alone."""
    picture = Image.fromarray(np.ascontiguousarray(plane, np.float32))
    steps = (plane.shape[1] / size[1], 0, 0, 0, plane.shape[0] / size[0], 0)
    return np.asarray(picture.transform(size[::-1], Image.Transform.AFFINE, steps, Image.Resampling.BILINEAR))
