"""An image, made ready for one model."""

from dataclasses import dataclass

import numpy as np

from masklight.arrays import Array, Floats, Size, shape_text
from masklight.contract.classifier import Classifier
from masklight.contract.inputs import InputSpec
from masklight.errors import InvalidInput
from masklight.images import pixels as convert
from masklight.images.box import Box, checked_box, whole
from masklight.images.formats import Source, read_samples
from masklight.images.pixels import Notes
from masklight.images.placement import Placement, place, resize
from masklight.images.samples import Samples
from masklight.limits import Limits


@dataclass(frozen=True, eq=False)
class Chip:
    tensor: Floats  # [channels, height, width], the values that the model gets
    pixels: Floats  # the same before normalisation: 0..1, red first
    scene_size: Size  # of the image as sent
    window: Box
    placement: Placement
    notes: Notes

    @property
    def size(self) -> Size:
        return self.placement.model_size

    @property
    def picture(self) -> Floats:
        """[height, width] if all channels are equal, else [height, width, channels]."""
        grey = (np.abs(self.pixels - self.pixels[0]) < 1e-4).all()
        return self.pixels[0] if grey else self.pixels.transpose(1, 2, 0)


def prepare_chip(image: Source, classifier: Classifier, limits: Limits, input: str | None, window: object) -> Chip:
    samples = read_samples(image, limits)
    notes = Notes([f"{samples.format} {samples.values.dtype.name} {shape_text(samples.values.shape)}"])
    spec, keys = classifier.input, classifier.keys
    kind = _input_kind(input, samples, has_sar=keys.sar is not None)
    if kind == "model":
        if window is not None:
            raise InvalidInput('window: a tensor sent as input "model" is used whole; leave the window out')
        return _model_chip(samples.values, spec, notes)

    values = convert.channels_last(samples, spec.channels, notes)
    scene_size = (values.shape[0], values.shape[1])
    box = whole(scene_size) if window is None else checked_box(window, scene_size, "window")
    if window is not None:
        notes.conversion.append(f"window {box}")
    values = values[box.slices]
    convert.check_finite(values)
    if kind == "pixels":
        convert.check_pixels(values)

    placement = place(box.size, (spec.height or box.size[0], spec.width or box.size[1]), keys.fit)
    if placement.model_size != box.size:
        notes.conversion.append(f"{keys.fit} to {shape_text(placement.model_size)}")
    if kind == "radar" and keys.sar:
        pixels = convert.radar_pixels(placement.crop(values), keys.sar, notes)
    else:
        pixels = convert.unit_pixels(placement.crop(values), samples.white, notes)
    pixels = convert.match_channels(pixels, spec.channels, alpha=samples.alpha, radar=kind == "radar", notes=notes)
    pixels = np.stack([resize(pixels[..., channel], placement.model_size) for channel in range(spec.channels)])
    convert.warn_of_exposure(pixels, notes)
    order = "BGR, " if spec.bgr else ""
    notes.conversion.append(f"{order}scale {spec.scale:g}, mean {list(spec.mean)}, std {list(spec.std)}")
    return Chip(spec.normalise(pixels), pixels, scene_size, box, placement, notes)


def _input_kind(stated: str | None, samples: Samples, *, has_sar: bool) -> str:
    if stated is None and has_sar and samples.values.dtype.kind == "f":
        raise InvalidInput('input: for this model, real floats could be "pixels" or "radar"; say which')
    kind = str(stated or ("radar" if samples.values.dtype.kind == "c" else "pixels")).lower()
    if kind not in ("pixels", "radar", "model"):
        raise InvalidInput(f"input: choose pixels, radar or model, not {stated!r:.60}")
    if kind == "radar" and not has_sar:
        raise InvalidInput(
            "input: radar samples need a sar table in the model's contract, "
            'such as sar = {detect = "magnitude", clip = [0, 0.25]}'
        )
    return kind


def _model_chip(values: Array, spec: InputSpec, notes: Notes) -> Chip:
    """The graph's own input for one image, with or without its batch axis."""
    axes, sent = spec.layout.removeprefix("n"), shape_text(values.shape)
    sides = {"c": spec.channels, "h": spec.height, "w": spec.width}
    expected = spec.batch_shape(1, (spec.height or 0, spec.width or 0))[1:] if spec.flat else [sides[a] for a in axes]
    if values.ndim == len(expected) + 1 and len(values) == 1:
        values = values[0]
    if values.ndim == 2 and len(expected) == 3 and spec.channels == 1:
        values = np.expand_dims(values, axes.index("c"))
    if values.ndim != len(expected) or any(
        want not in (None, got) for want, got in zip(expected, values.shape, strict=True)
    ):
        wanted = shape_text(tuple(side or "any" for side in expected))
        raise InvalidInput(f'image: as input "model" it must be {wanted}, not {sent}')
    if values.dtype.kind == "c":
        raise InvalidInput('image: as input "model" it must be real, not complex')
    convert.check_finite(values)
    lowest, highest = (0, 255) if spec.dtype.kind == "u" else (-3e38, 3e38)
    if not (float(values.min()) >= lowest and float(values.max()) <= highest):
        raise InvalidInput(f"image: its values don't fit the model's {spec.dtype} input")

    if spec.flat:
        values = values.reshape([sides[axis] or -1 for axis in axes])
    planes = np.moveaxis(values, axes.index("c"), 0) if "c" in axes else values[None]
    tensor = np.ascontiguousarray(planes, np.float32)
    size = (tensor.shape[1], tensor.shape[2])
    notes.conversion.append("taken as the model's own input")
    return Chip(tensor, spec.denormalise(tensor), size, whole(size), place(size, size, None), notes)
