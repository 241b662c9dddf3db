"""Turns mask codes into a batch of masked images, on the device and in the form that the model takes."""

import functools

import numpy as np
import onnx
import onnxruntime as ort

from masklight.contract.inputs import InputSpec
from masklight.core.arrays import Floats, Integers
from masklight.core.workers import own_card
from masklight.devices.device import GRAPH_HEADER, Device, Sessions
from masklight.devices.failures import run_failure
from masklight.perturbations.masks import Masks

# The inputs and the nodes that compute `blend` from the masks' `planes`. Each node is a pass over the batch.
OVER_FILL = "kept = Mul(planes, difference) blend = Add(kept, fill)"
ZERO_FILL = ("float[C,H,W] image", "blend = Mul(planes, image)")
ONE_FILL = ("float[C,H,W] fill, float[C,H,W] difference", OVER_FILL)
DRAWN_FILLS = (
    "float[C,H,W] image, float[K,C,H,W] draws, int64[N] draw",
    f"fill = Gather(draws, draw) difference = Sub(image, fill) {OVER_FILL}",
)
LARGE_IMAGE = 2**20  # values, from which on a batch's memory is given back rather than kept for the next


def rendering_bytes(image: Floats) -> int:
    """The most that the graph holds for one masked copy: three planes of indices, the mask and four images."""
    return 28 * (image.size // len(image)) + 4 * image.nbytes


class Renderer:
    """Blends `fill + mask · (image − fill)`. All but the codes is uploaded once to each card.

    `fill` is one image, or a stack of draws of a random fill, which the masks take in turn.
    """

    def __init__(self, device: Device, spec: InputSpec, masks: Masks, image: Floats, fill: Floats) -> None:
        self._device = device
        self._masks = masks
        self._spec = spec
        self._size = (image.shape[1], image.shape[2])
        self._draws = len(fill) if fill.ndim == 4 else 0
        if self._draws:
            blend, constants = DRAWN_FILLS, {"image": image, "draws": fill}
        elif fill.any():
            blend, constants = ONE_FILL, {"fill": fill, "difference": image - fill}
        else:
            blend, constants = ZERO_FILL, {"image": image}
        self._on_host = {}
        if padded := any(margins := spec.margins(self._size)):
            constants["frame"] = spec.framed(np.zeros_like(image)[None])[0]
            self._on_host["margins"] = _on_host((0, 0, *margins[:2], 0, 0, *margins[2:]))
        reshaped = spec.layout != "nchw" or bool(spec.flat)
        form = (padded, spec.channels_last, reshaped, spec.dtype)
        self._sessions = _open(device, type(masks), blend, *form, arena=image.size < LARGE_IMAGE)
        constants |= masks.constants()
        self._constants = functools.cache(lambda card: {name: device.upload(each) for name, each in constants.items()})

    def render(self, rows: Integers) -> ort.OrtValue:
        codes = self._masks.codes(rows) | ({"draw": rows.astype(np.int64) % self._draws} if self._draws else {})
        session = self._sessions.own
        binding = session.io_binding()
        try:
            values = self._constants(own_card()) | {name: self._device.upload(each) for name, each in codes.items()}
            values["shape"] = _on_host(self._spec.batch_shape(len(rows), self._size))
            for name, value in (values | self._on_host).items():
                binding.bind_ortvalue_input(name, value)
            binding.bind_output("batch", *self._device.own_memory)
            # A run returns once the device has finished it, so the model's session may read the result at once.
            session.run_with_iobinding(binding)
        except Exception as failure:  # onnxruntime's errors share no narrower base
            raise run_failure(failure) from failure
        return binding.get_outputs()[0]


@functools.lru_cache(256)
def _on_host(shape: tuple[int, ...]) -> ort.OrtValue:
    """Where Reshape and Pad read it."""
    return ort.OrtValue.ortvalue_from_numpy(np.array(shape, np.int64))


@functools.cache
def _open(
    device: Device,
    family: type[Masks],
    blend: tuple[str, str],
    padded: bool,
    channels_last: bool,
    reshaped: bool,
    dtype: np.dtype,
    *,
    arena: bool,
) -> Sessions:
    element = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    fill_inputs, fill_graph = blend
    text = f"""{GRAPH_HEADER}
    render ({fill_inputs}, int64[R] shape, {"float[C,FH,FW] frame, int64[8] margins," * padded} {family.inputs})
        => ({onnx.TensorProto.DataType.Name(element).lower()}[] batch)
    <int64[1] channel_axis = {{1}}>
    {{
        {family.graph}
        planes = Unsqueeze(mask, channel_axis)
        {fill_graph}
        {"wider = Pad(blend, margins) framed = Add(wider, frame)" if padded else "framed = Identity(blend)"}
        ordered = {"Transpose<perm = [0, 2, 3, 1]>" if channels_last else "Identity"}(framed)
        rounded = {"Round" if dtype.kind == "u" else "Identity"}(ordered)
        shaped = {"Reshape(rounded, shape)" if reshaped else "Identity(rounded)"}
        batch = {"Identity" if dtype == np.float32 else f"Cast<to = {element}>"}(shaped)
    }}"""
    return device.open_sessions(onnx.parser.parse_model(text), arena=arena)
