"""Turns mask codes into a batch of masked images, on the device and in the form that the model takes."""

import functools

import numpy as np
import onnx
import onnxruntime as ort

from masklight.arrays import Floats, Integers
from masklight.contract.inputs import InputSpec
from masklight.masks.base import Masks
from masklight.runtime.device import GRAPH_HEADER, Device, Sessions
from masklight.runtime.workers import own_card


class Renderer:
    """Blends `fill + mask · (image − fill)`. All but the codes is uploaded once to each card."""

    def __init__(self, device: Device, spec: InputSpec, masks: Masks, image: Floats, fill: Floats) -> None:
        self._device = device
        self._masks = masks
        self._spec = spec
        self._size = (image.shape[1], image.shape[2])
        self._sessions = _open(device, type(masks), spec.channels_last, spec.dtype)
        constants = {"fill": fill, "difference": image - fill, **masks.constants()}
        self._constants = functools.cache(lambda card: {name: device.upload(each) for name, each in constants.items()})

    def render(self, rows: Integers) -> ort.OrtValue:
        session, constants = self._sessions.own, self._constants(own_card())
        binding = session.io_binding()
        for name, value in constants.items():
            binding.bind_ortvalue_input(name, value)
        for name, array in self._masks.codes(rows).items():
            binding.bind_cpu_input(name, np.ascontiguousarray(array))
        binding.bind_cpu_input("shape", np.array(self._spec.batch_shape(len(rows), self._size), np.int64))
        binding.bind_output("batch", *self._device.own_memory)
        # A run returns once the device has finished it, so the model's session may read the result at once.
        session.run_with_iobinding(binding)
        return binding.get_outputs()[0]


@functools.cache
def _open(device: Device, family: type[Masks], channels_last: bool, dtype: np.dtype) -> Sessions:
    element = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    text = f"""{GRAPH_HEADER}
    render (float[C,H,W] fill, float[C,H,W] difference, int64[R] shape, {family.inputs})
        => ({onnx.TensorProto.DataType.Name(element).lower()}[] batch)
    <int64[1] channel_axis = {{1}}>
    {{
        {family.graph}
        planes = Unsqueeze(mask, channel_axis)
        kept = Mul(planes, difference)
        blend = Add(kept, fill)
        ordered = {"Transpose<perm = [0, 2, 3, 1]>" if channels_last else "Identity"}(blend)
        rounded = {"Round" if dtype.kind == "u" else "Identity"}(ordered)
        shaped = Reshape(rounded, shape)
        batch = Cast<to = {element}>(shaped)
    }}"""
    return device.open_sessions(onnx.parser.parse_model(text))
