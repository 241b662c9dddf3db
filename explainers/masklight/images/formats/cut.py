"""A part that is cut out of a scene, with its place and all that the scene's file declares. Only that travels."""

import json
from typing import Annotated

from pydantic import ConfigDict, Field

from masklight.contract.keys import Direction
from masklight.core.errors import InvalidInput
from masklight.core.limits import Limits
from masklight.core.schema import Count, Schema
from masklight.images.box import checked_window, within
from masklight.images.formats.npy import array_at
from masklight.images.samples import Samples
from masklight.images.scene import Scene
from masklight_api import Box
from masklight_api.cuts import SIGNATURE, pack_cut

LONGEST_HEADER = 2**16
# Of the caller's own scene, which is cut before a model's limits are applied to the part.
CUTTING_LIMITS = Limits(pixels=2**30, bytes=2**32)
Place = Annotated[int, Field(ge=0, lt=2**31)]


class Declared(Schema):
    """The fields of `Samples`, but for the arrays."""

    model_config = ConfigDict(allow_inf_nan=True)

    format: Annotated[str, Field(pattern=r"^[A-Za-z]{1,16}$")] = "array"
    alpha: bool | None = None
    white: Annotated[Count, Field(lt=2**64)] | None = None
    inverted: bool = False
    no_data: float | None = None
    scales: tuple[float, ...] = ()
    offsets: tuple[float, ...] = ()
    shadows: Direction | None = None


class Header(Declared):
    size: tuple[Place, Place]  # of the scene
    origin: tuple[Place, Place]
    channels_first: bool = False


def cut_out(scene: Scene, window: object) -> bytes:
    inside = checked_window(window, scene.size).clipped(scene.size)
    return pack_samples(scene.part(inside, CUTTING_LIMITS), inside, scene)


def pack_samples(samples: Samples, inside: Box, scene: Scene) -> bytes:
    declared = {name: getattr(samples, name) for name in Declared.model_fields}
    place = {"size": scene.size, "origin": (inside.row_start, inside.column_start)}
    return pack_cut(declared | place | {"channels_first": scene.channels_first}, samples.values, samples.valid)


def read_cut(content: bytes, limits: Limits) -> Scene:
    end = content.index(b"\n", 0, LONGEST_HEADER)
    header = Header.parse(json.loads(content[len(SIGNATURE) : end]))
    values, end = array_at(content, end + 1)
    valid = array_at(content, end)[0] if end < len(content) else None
    limits.check_shape(values.shape, "image")
    bands = values.shape[2] if values.ndim == 3 else 1
    if (
        values.ndim not in (2, 3)
        or not values.size
        or (valid is not None and valid.shape != values.shape[:2])
        or (len(header.scales), len(header.offsets)) not in ((0, 0), (bands, bands))
        or (header.alpha and bands == 1)
        or (header.white and values.dtype.kind == "u" and header.white >= 256**values.itemsize)
    ):
        raise InvalidInput("its arrays don't fit its header")
    declared = header.model_dump(include=set(Declared.model_fields))
    samples, (top, left) = Samples(values, channels_last=True, valid=valid, **declared), header.origin
    held = Box(top, top + values.shape[0], left, left + values.shape[1])

    def read(box: Box) -> Samples:
        if (part := within(box, held)).size != box.size:
            raise InvalidInput(f"it holds only {held} of its scene; give a window there")
        return samples.part(part)

    return Scene(header.size, read, header.channels_first)
