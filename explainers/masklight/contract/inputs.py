"""How a model takes an image: the layout, size, type and normalisation of its input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from masklight.contract.keys import CHANNEL_COUNTS, Alignment, Contract
from masklight.core.arrays import Array, Dims, Floats, Size
from masklight.core.errors import ModelError

ELEMENTS = ("float16", "float32", "float64", "uint8")
MOST_CHANNELS = 16
LETTERBOX_GREY = 114 / 255  # YOLO's
SMALLEST_FLAT_SIDE = 5  # shorter vectors are far more often tables of features than images


@dataclass(frozen=True)
class TensorInfo:
    """An input or output, as a model declares it."""

    name: str
    element: str
    dims: Dims

    def __str__(self) -> str:
        return f"{self.name!r} {self.element}[{', '.join(str(dim or '?') for dim in self.dims)}]"


@dataclass(frozen=True)
class InputSpec:
    name: str
    dtype: np.dtype
    layout: str
    flat: tuple[int, ...]  # where all axes but the batch are joined into one: the shape after it, with -1 for that one
    fixed_batch: int | None
    channels: int
    height: int | None  # None where any size will do
    width: int | None
    bgr: bool = False
    scale: float = 1
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)
    # An image may be smaller than the input. It is padded only on its way into the model, so no mask covers padding.
    letterbox: Alignment | None = None
    multiple: int = 1  # of which a free side must be one
    padding: float = 0  # as a pixel, in 0..1

    @property
    def channels_last(self) -> bool:
        return self.layout.endswith("c") and self.channels > 1

    def framed_size(self, size: Size) -> Size:
        """Of an image of this size with its padding."""
        height, width = (-(-side // self.multiple) * self.multiple for side in size)
        return self.height or height, self.width or width

    def margins(self, size: Size) -> tuple[int, int, int, int]:
        """The padding above, to the left, below and to the right."""
        rows, columns = (outer - inner for outer, inner in zip(self.framed_size(size), size, strict=True))
        top, left = (rows // 2, columns // 2) if self.letterbox == "centre" else (0, 0)
        return top, left, rows - top, columns - left

    def framed(self, images: Floats) -> Floats:
        """[images, channels, height, width] with their padding."""
        _, channels, height, width = images.shape
        if not any(margins := self.margins((height, width))):
            return images
        framed = np.empty((len(images), channels, *self.framed_size((height, width))), np.float32)
        framed[:] = self.normalise(np.full((channels, 1, 1), self.padding, np.float32))
        framed[..., margins[0] : margins[0] + height, margins[1] : margins[1] + width] = images
        return framed

    def to_shares(self, edges: Floats, size: Size) -> Floats:
        """A box's left, top, right and bottom, from an image's pixels to shares of the padded input."""
        top, left, _, _ = self.margins(size)
        shares: Floats = (edges + 2 * [left, top]) / (2 * self.framed_size(size)[::-1])
        return shares.astype(np.float32)

    def from_shares(self, shares: Floats, size: Size) -> Floats:
        top, left, _, _ = self.margins(size)
        edges: Floats = shares * np.array(2 * self.framed_size(size)[::-1]) - 2 * [left, top]
        return edges

    def images_and_size(self, batch_shape: tuple[int, ...]) -> tuple[int, Size]:
        sides = dict(zip(self.layout, batch_shape, strict=False))
        return sides.get("n", 1), (self.height or sides["h"], self.width or sides["w"])

    def batch_shape(self, images: int, size: Size) -> tuple[int, ...]:
        size = self.framed_size(size)
        if self.flat:
            return images, *(self.channels * size[0] * size[1] if side < 0 else side for side in self.flat)
        return tuple({"n": images, "c": self.channels, "h": size[0], "w": size[1]}[axis] for axis in self.layout)

    def arrange(self, images: Floats) -> Array:
        """[images, channels, height, width] as the model takes it."""
        shape, images = self.batch_shape(len(images), (images.shape[2], images.shape[3])), self.framed(images)
        ordered = images.transpose(0, 2, 3, 1) if self.channels_last else images
        return (ordered.round() if self.dtype.kind == "u" else ordered).astype(self.dtype, copy=False).reshape(shape)

    def normalise(self, pixels: Floats, out: Floats | None = None) -> Floats:
        """[..., channels, height, width] pixels in 0..1, red first, as the values that the model gets."""
        values: Floats = np.multiply(pixels[..., ::-1, :, :] if self.bgr else pixels, self.scale, out=out)
        if any(self.mean) or set(self.std) != {1}:
            values -= _planes(self.mean)
            values /= _planes(self.std)
        return (values.clip(0, 255, out=values) if self.dtype.kind == "u" else values).astype(np.float32, copy=False)

    def denormalise(self, values: Floats) -> Floats:
        pixels = (values * _planes(self.std) + _planes(self.mean)) / self.scale
        return pixels[::-1] if self.bgr else pixels


def _planes(values: tuple[float, ...]) -> Floats:
    return np.array(values, np.float32).reshape(-1, 1, 1)


def resolve_input(value: TensorInfo, keys: Contract, outputs: Sequence[Dims] = ()) -> InputSpec:
    """The shapes of the `outputs` help to tell a batch axis from channels."""
    dims = value.dims
    if not dims and keys.layout:
        dims = (None,) * len(keys.layout)
    if value.element not in ELEMENTS or len(dims) not in (2, 3, 4):
        raise ModelError(
            f"not an image classifier: its input is {value}, "
            "where an image has 2 to 4 axes of float16, float32, float64 or uint8"
        )
    dtype = np.dtype(value.element)

    flat = _flat_shape(value, dims, keys)
    layout = keys.layout or ("nchw" if flat else _guess_layout(dims, outputs))
    if layout is None:
        raise ModelError(f"layout: can't tell which axis of {value} holds the channels; set this key")
    if not (layout.startswith("n") if flat else len(layout) == len(dims)):
        raise ModelError(f"layout: {layout!r} doesn't match the input {value}")
    axes = (
        _flat_axes(value, dims[0], dims[1 + flat.index(-1)], keys)
        if flat
        else {"n": 1, "c": 1} | dict(zip(layout, dims, strict=True))
    )

    stated = CHANNEL_COUNTS[keys.channels] if isinstance(keys.channels, str) else keys.channels
    channels = axes["c"] or stated
    if channels is None:
        raise ModelError(f"channels: the input {value} takes any number; set this key to gray, rgb, bgr or a count")
    height, width = keys.size or (axes["h"], axes["w"])
    if axes["h"] not in (None, height) or axes["w"] not in (None, width):
        raise ModelError(f"size: {[height, width]} doesn't match the input {value}")
    _check_fit(keys, height, width)
    if stated not in (None, channels):
        raise ModelError(f"channels: {keys.channels!r} doesn't match the input {value}")
    for key, values in (("mean", keys.mean), ("std", keys.std)):
        if len(values) not in (1, channels):
            raise ModelError(f"{key}: give one value, or one for each of the {channels} channels, not {len(values)}")

    return with_keys(InputSpec(value.name, dtype, layout, flat, axes["n"], channels, height, width), keys)


def with_keys(spec: InputSpec, keys: Contract) -> InputSpec:
    """With what the keys say of the values and the padding."""
    letterbox = keys.align or "centre" if keys.fit == "letterbox" else None
    return replace(
        spec,
        bgr=keys.channels == "bgr",
        scale=keys.scale or (255.0 if spec.dtype.kind == "u" else 1.0),
        mean=keys.mean,
        std=keys.std,
        letterbox=letterbox,
        padding=(LETTERBOX_GREY if letterbox else 0) if keys.padding is None else keys.padding,
    )


def _guess_layout(dims: Dims, outputs: Sequence[Dims]) -> str | None:
    if len(dims) == 3:
        first_is_batch = dims[0] in (None, 1) or any(output[:1] == dims[:1] for output in outputs)
        if dims[2] in (1, 3) and (dims[0] is None or dims[0] > 4):
            return "hwc"
        return "nhw" if first_is_batch else "chw"
    first, last = (dim if dim and dim <= MOST_CHANNELS else math.inf for dim in (dims[1], dims[3]))
    return None if first == last else "nchw" if first < last else "nhwc"


def _flat_shape(value: TensorInfo, dims: Dims, keys: Contract) -> tuple[int, ...]:
    """Empty unless the input is a flattened image, which exporters may pad with axes of length 1."""
    if len(dims) == 2:
        return () if keys.layout == "hw" else (-1,)
    lengths = [side for side in dims[1:] if side != 1]
    first_is_batch = len(dims) == 4 or dims[0] in (None, 1) or dims[0] <= MOST_CHANNELS
    if len(lengths) != 1 or (lengths[0] or 0) < SMALLEST_FLAT_SIDE**2 or not first_is_batch:
        return ()
    if keys.size is None:
        raise ModelError(
            f"size: the input {value} could be a flattened image or a single line; set this key to its [height, width]"
        )
    return () if 1 in keys.size else tuple(1 if side == 1 else -1 for side in dims[1:])


def _check_fit(keys: Contract, height: int | None, width: int | None) -> None:
    if keys.fit and not (height and width if keys.fit in ("resize-crop", "letterbox") else height or width):
        raise ModelError(f"fit: the model declares no size to {keys.fit} images to; set size = [height, width]")
    if keys.short_side and (keys.fit != "resize-crop" or keys.short_side < min(height or 0, width or 0)):
        raise ModelError('short_side: it needs fit = "resize-crop", and must be no less than the input\'s shorter side')


def _flat_axes(value: TensorInfo, batch: int | None, length: int | None, keys: Contract) -> dict[str, int | None]:
    side = math.isqrt(length or 0)
    if keys.size is None and (side * side != length or side < SMALLEST_FLAT_SIDE):
        raise ModelError(
            f"not an image classifier, as far as its input {value} shows; "
            "if that is a flattened image, set size = [height, width]"
        )
    height, width = keys.size or (side, side)
    channels, rest = divmod(length or height * width, height * width)
    if rest:
        raise ModelError(f"size: {[height, width]} doesn't divide the input {value}")
    if channels > 1 and keys.layout is None:
        raise ModelError(f"layout: say in which order the {channels} channels were flattened, nchw or nhwc")
    return {"n": batch, "c": channels, "h": height, "w": width}
