"""An image, made ready for one model."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import get_args

import numpy as np

from masklight.contract.inputs import InputSpec
from masklight.contract.keys import Contract, Direction, Sar
from masklight.core.arrays import Floats, Size, shape_text
from masklight.core.call import reserving
from masklight.core.errors import InvalidInput
from masklight.core.limits import Limits
from masklight.images import pixels as convert
from masklight.images.box import checked_window, whole
from masklight.images.formats import Source, open_scene, read_samples
from masklight.images.pixels import Notes
from masklight.images.placement import Placement, place
from masklight.images.relief import SIDE, Relief, survey
from masklight.images.samples import Samples
from masklight_api.box import Box

LARGE_CHIP_RATIO, SCENE_RATIO = 4, 16  # of an image's side to the crop's: where it gets a warning, and where a refusal
CONVERSION_BYTES = 16  # for each sample: four float32 copies


@dataclass(frozen=True, eq=False)
class Chip:
    tensor: Floats  # [channels, height, width], the values that the model gets
    pixels: Floats  # the same before normalisation: 0..1, red first
    scene_size: Size  # of the image as sent
    window: Box
    placement: Placement
    notes: Notes
    glance: Samples  # the window, thinned to a size for the screen
    has_colours: bool = False  # its first three channels are known to be red, green and blue
    turn_in_doubt: bool = False  # its shadows fall down, and the contract doesn't say which way they should

    @property
    def size(self) -> Size:
        return self.placement.model_size

    def edges_in_image(self, edges: Floats) -> Floats:
        """A box's left, top, right and bottom, from this chip's pixels to those of the image as sent."""
        return _edges(self.placement.points_to_image(_corners(edges)) + self._origin)

    def edges_in_chip(self, edges: Floats) -> Floats:
        return _edges(self.placement.points_to_model(_corners(edges) - self._origin))

    def box_in_image(self, box: Box) -> Box:
        edges = self.edges_in_image(np.array([box.column_start, box.row_start, box.column_stop, box.row_stop], float))
        left, top, right, bottom = map(round, edges.tolist())
        return Box(top, bottom, left, right)

    def cropped(self, box: Box) -> Chip:
        """A part of the model's input, as an image of its own."""
        tensor, pixels = (planes[(..., *box.slices)].copy() for planes in (self.tensor, self.pixels))
        return Chip(tensor, pixels, box.size, whole(box.size), place(box.size, box.size), self.notes, self.glance)

    @property
    def _origin(self) -> tuple[int, int]:
        return self.window.row_start, self.window.column_start

    @cached_property
    def relief(self) -> Relief:
        with reserving(16 * self.pixels[0].size + 128 * SIDE * max(self.size)):
            return survey(self.picture)

    @property
    def picture(self) -> Floats:
        """[height, width] if all channels are equal, else [height, width, channels]."""
        with reserving(2 * self.pixels[0].nbytes):
            grey = all(np.abs(plane - self.pixels[0]).max() < 1e-4 for plane in self.pixels[1:])
        return self.pixels[0] if grey else self.pixels.transpose(1, 2, 0)


def _corners(edges: Floats) -> Floats:
    """As rows and columns, in which a pixel's centre is a whole number."""
    return edges.reshape(2, 2)[:, ::-1] - 0.5


def _edges(corners: Floats) -> Floats:
    return np.sort(corners[:, ::-1] + 0.5, axis=0).ravel()


def prepare_chip(
    image: Source, spec: InputSpec, keys: Contract, limits: Limits, input: str | None = None, window: object = None
) -> Chip:
    if str(input).lower() == "model":
        if window is not None:
            raise InvalidInput('window: a tensor sent as input "model" is used whole; leave the window out')
        samples = read_samples(image, limits)
        with reserving(CONVERSION_BYTES * samples.values.size):
            return _model_chip(samples, spec, _notes_on(samples, samples.values.shape))

    scene = open_scene(image, limits, spec.channels, in_parts=window is not None)
    box = whole(scene.size) if window is None else checked_window(window, scene.size)
    samples = scene.part(box, limits)
    bands = samples.values.shape[2]
    notes = _notes_on(samples, (*scene.size, bands) if bands > 1 else scene.size)
    kind = _input_kind(input, samples, has_sar=keys.sar is not None)
    if scene.channels_first:
        notes.conversion.append("read as channels first")
    if window is not None:
        notes.conversion.append(f"window {box}")
    elif keys.fit == "center-crop":
        _check_is_chip(scene.size, spec, notes)
    expected_shadows = keys.sar.shadows if keys.sar else None
    turns = _turns(samples.shadows, expected_shadows, notes)
    placement = place(box.size, (spec.height, spec.width), keys.fit, keys.short_side, turns, spec.letterbox)
    if sorted(placement.model_size) != sorted(box.size) or placement.seen.size != box.size:
        notes.conversion.append(f"{keys.fit} to {shape_text(placement.model_size)}")

    part = samples.part(placement.read)
    origin = (box.row_start + placement.read.row_start, box.column_start + placement.read.column_start)
    copies = part.values.nbytes * (part.no_data is not None or part.valid is not None or part.is_scaled)
    with reserving(copies + CONVERSION_BYTES * (part.values.size + spec.channels * prod(placement.model_size))):
        planes = _pixels(part, keys.sar if kind == "radar" else None, spec.channels, origin, notes)
        fitted = [placement.fit(plane) for plane in planes.transpose(2, 0, 1)]
        pixels = np.stack(fitted * (spec.channels // len(fitted)))
        wide_integers = kind == "pixels" and part.values.dtype.kind == "u" and part.values.itemsize > 1
        convert.warn_of_exposure(pixels, notes, wide_integers=wide_integers)
        order = "BGR, " if spec.bgr else ""
        mean, std = (", ".join(f"{value:g}" for value in values) for values in (spec.mean, spec.std))
        notes.conversion.append(f"{order}scale {spec.scale:g}, mean [{mean}], std [{std}]")
        in_doubt = samples.shadows == "down" and expected_shadows is None
        glance = samples.at_a_glance()
        return Chip(
            spec.normalise(pixels), pixels, scene.size, box, placement, notes, glance, kind == "pixels", in_doubt
        )


def _notes_on(samples: Samples, shape: tuple[int, ...]) -> Notes:
    return Notes([f"{samples.format} {samples.values.dtype.name} {shape_text(shape)}"])


def _pixels(samples: Samples, sar: Sar | None, channels: int, origin: tuple[int, int], notes: Notes) -> Floats:
    """[height, width, channels] in 0..1, and black where the file says that there is no data."""
    bands = samples.values.shape[2]
    if bands != channels and (samples.alpha or (sar is None and _ends_in_opaque_alpha(samples))):
        notes.conversion.append("alpha taken as a mask")
        samples = replace(samples, alpha=True).without_alpha()
    values, missing = samples.decoded()
    if samples.is_scaled:
        notes.conversion.append("the file's scale and offset applied")
    if missing is not None:
        if (share := missing.mean()) == 1:
            raise InvalidInput("image: all that the model would see of it is no-data or transparent")
        notes.conversion.append("no-data set to black")
        notes.warnings.append(
            f"{share:.1%} of the chip is no-data, transparent or off the image, which the model sees as black"
        )
    convert.check_finite(values, origin=origin)
    if sar:
        pixels = convert.radar_pixels(values, missing, sar, channels, notes)
    else:
        convert.check_pixels(values)
        pixels = convert.unit_pixels(values, samples.white, notes)
    return convert.match_channels(pixels, channels, radar=sar is not None, notes=notes)


def _ends_in_opaque_alpha(samples: Samples) -> bool:
    """An array doesn't say what its channels are, but a last one that is all white can only be alpha."""
    values = samples.values
    white = np.iinfo(values.dtype).max if values.dtype.kind == "u" else 1
    return samples.alpha is None and values.shape[2] in (2, 4) and bool((values[..., -1] == white).all())


def _check_is_chip(size: Size, spec: InputSpec, notes: Notes) -> None:
    """The centre of a whole scene is hardly ever what the caller meant."""
    crop = (spec.height or size[0], spec.width or size[1])
    ratio = max(size[0] / crop[0], size[1] / crop[1])
    doubt = f"it is {shape_text(size)}, and the model sees only the central {shape_text(crop)}; give a window"
    if ratio > SCENE_RATIO:
        raise InvalidInput(f"image: {doubt}")
    if ratio > LARGE_CHIP_RATIO:
        notes.warnings.append(f"the image looks like a scene: {doubt}")


def _turns(found: Direction | None, expected: Direction | None, notes: Notes) -> int:
    """The quarter turns anticlockwise that make the shadows fall as the model expects."""
    if found is None or expected in (None, found):
        return 0
    directions = get_args(Direction)
    notes.conversion.append(f"turned from shadows {found} to shadows {expected}")
    return (directions.index(expected) - directions.index(found)) % 4


def _input_kind(stated: str | None, samples: Samples, *, has_sar: bool) -> str:
    dtype = samples.values.dtype
    is_picture = dtype in (np.uint8, np.bool_) and not samples.is_scaled
    if stated is None and has_sar and dtype.kind != "c" and not is_picture:
        values = "scaled" if samples.is_scaled else dtype.name
        raise InvalidInput(f'input: for this model, {values} values could be "pixels" or "radar"; say which')
    kind = str(stated or ("radar" if samples.values.dtype.kind == "c" else "pixels")).lower()
    if kind not in ("pixels", "radar"):
        raise InvalidInput(f"input: choose pixels, radar or model, not {stated!r:.60}")
    if kind == "radar" and not has_sar:
        raise InvalidInput(
            "input: radar samples need a sar table in the model's contract, "
            'such as sar = {detect = "magnitude", clip = [0, 0.25]}'
        )
    return kind


def _model_chip(samples: Samples, spec: InputSpec, notes: Notes) -> Chip:
    """The graph's own input for one image, with or without its batch axis."""
    values, missing = samples.decoded()
    if missing is not None:
        raise InvalidInput('image: as input "model" it can\'t have no-data; send it as "pixels" or "radar"')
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
    pixels = spec.denormalise(tensor)
    glance = Samples(pixels.transpose(1, 2, 0), samples.format).at_a_glance()
    return Chip(tensor, pixels, size, whole(size), place(size, size), notes, glance)
