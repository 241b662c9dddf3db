"""The shapes of a graph's tensors, and the memory that they take, worked out without its weights."""

import functools
from math import prod

import onnx
from onnx import helper

from masklight.contract.inputs import InputSpec
from masklight.core.arrays import Dims, Size
from masklight.devices.graphs import dims_of

SMALL_TENSOR = 256  # values; shape inference may need to read these
CHANNEL_BLOCK = 16  # onnxruntime's convolutions on the CPU pad their channels to a multiple of this
WORKSPACE = 2  # times the live tensors, for reordered copies and the kernels' own buffers


class Footprint:
    def __init__(self, model: onnx.ModelProto, spec: InputSpec) -> None:
        self._spec = spec
        self._skeleton = _without_weights(model)
        self.activation_bytes = functools.lru_cache(256)(self._activation_bytes)

    def shapes(self, size: Size, images: int = 1) -> dict[str, Dims]:
        sized = onnx.ModelProto()
        sized.CopyFrom(self._skeleton)
        image = next(value for value in sized.graph.input if value.name == self._spec.name)
        shape = self._spec.batch_shape(images, size)
        image.CopyFrom(helper.make_tensor_value_info(image.name, image.type.tensor_type.elem_type, shape))
        graph = onnx.shape_inference.infer_shapes(sized, data_prop=True).graph
        return {value.name: dims_of(value) for value in (image, *graph.value_info, *graph.output)}

    def _activation_bytes(self, size: Size) -> int:
        """An upper estimate of what one image needs: the most that is alive at any operator."""
        images = self._spec.fixed_batch or 1
        shapes, nodes = self.shapes(size, images), self._skeleton.graph.node
        last_reader = {name: position for position, node in enumerate(nodes) for name in node.input}
        alive = {self._spec.name: prod(self._spec.batch_shape(images, size))}
        peak = 0
        for position, node in enumerate(nodes):
            if not (read := [alive[name] for name in node.input if name in alive]):
                continue
            alive |= {name: _values(node, shapes.get(name)) or max(read) for name in node.output}
            peak = max(peak, sum(alive.values()))
            alive = {name: values for name, values in alive.items() if last_reader.get(name, position) > position}
        return WORKSPACE * max(4, self._spec.dtype.itemsize) * peak // images


def _values(node: onnx.NodeProto, dims: Dims | None) -> int:
    """0 where the shape is unknown."""
    sides = [side or 0 for side in dims or (0,)]
    if node.op_type == "Conv" and len(sides) > 1:
        sides[1] = -(-sides[1] // CHANNEL_BLOCK) * CHANNEL_BLOCK
    return prod(sides)


def _without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Large weights become inputs of the same shape."""
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    weights |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    large = {name: tensor for name, tensor in weights.items() if prod(tensor.dims) > SMALL_TENSOR}
    skeleton = helper.make_graph(
        [node for node in graph.node if large.keys().isdisjoint(node.output)],
        "skeleton",
        [
            *(value for value in graph.input if value.name not in large),
            *(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims) for name, tensor in large.items()),
        ],
        [onnx.ValueInfoProto(name=value.name) for value in graph.output],
        [tensor for tensor in graph.initializer if tensor.name not in large],
    )
    return helper.make_model(
        skeleton, opset_imports=model.opset_import, functions=model.functions, ir_version=max(4, model.ir_version)
    )
