"""The few facts about an ONNX graph that decide how a device opens it."""

import onnx

from masklight.core.arrays import Dims


def dims_of(value: onnx.ValueInfoProto) -> Dims:
    return tuple(dim.dim_value if dim.dim_value > 0 else None for dim in value.type.tensor_type.shape.dim)


def fed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Older graphs list their weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def constants(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    nodes = (node for node in graph.node if node.op_type == "Constant" and node.attribute[0].name == "value")
    return {tensor.name: tensor for tensor in graph.initializer} | {
        node.output[0]: node.attribute[0].t for node in nodes
    }


def has_float16_weights(graph: onnx.GraphProto) -> bool:
    return any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in constants(graph).values())
