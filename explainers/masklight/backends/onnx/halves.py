"""A graph cut in two, in float32: the trunk up to the feature layer, and the head from there to the logits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from weakref import WeakKeyDictionary

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from masklight.backends.onnx.black_box import OnnxBlackBox
from masklight.backends.onnx.layers import Cut
from masklight.backends.onnx.network import OnnxNetwork
from masklight.contract.inputs import InputSpec
from masklight.core.call import reserving
from masklight.devices.device import Sessions
from masklight.devices.graphs import constants

WEIGHT_COPIES = 7  # while the graph is cut, serialised and opened
WINNERS = "masklight_pool_winners"


@dataclass(frozen=True)
class Halves:
    cut: Cut
    input: InputSpec
    trunk: Sessions  # gives the layer, then the head's input and a max pool's indices, if there are such
    head: OnnxNetwork
    whole: OnnxNetwork  # from the image to the logits


_latest: WeakKeyDictionary[OnnxBlackBox, Halves] = WeakKeyDictionary()


def open_halves(black_box: OnnxBlackBox, cut: Cut) -> Halves:
    """Each pair holds a copy of the weights, so only a model's latest is kept."""
    halves = _latest.get(black_box)
    if halves is None or halves.cut != cut:
        with reserving(copying_bytes(black_box)):
            halves = _latest[black_box] = _split(black_box, cut)
    return halves


def copying_bytes(black_box: OnnxBlackBox) -> int:
    return WEIGHT_COPIES * 4 * sum(prod(tensor.dims) for tensor in constants(black_box.model.graph).values())


def in_float32(black_box: OnnxBlackBox) -> tuple[onnx.ModelProto, InputSpec]:
    """A copy of the graph, with any float16 widened."""
    model, spec = onnx.ModelProto(), black_box.input
    model.CopyFrom(black_box.model)
    if _has_float16(black_box):
        _widen(model.graph, str(black_box.folder))
    return model, replace(spec, dtype=np.dtype(np.float32)) if spec.dtype == np.float16 else spec


def _has_float16(black_box: OnnxBlackBox) -> bool:
    return black_box.precision == "float16" or black_box.input.dtype == np.float16


def _split(black_box: OnnxBlackBox, cut: Cut) -> Halves:
    (model, spec), network = in_float32(black_box), black_box.network

    def sessions(source: str, element: int, results: Sequence[str]) -> Sessions:
        return network.device.open_sessions(extract(model, source, element, results), black_box.folder)

    results = list(dict.fromkeys([cut.layer, cut.head_input]))
    if cut.pool == "max":
        pool = next(node for node in model.graph.node if node.output[0] == cut.head_input)
        pool.output[1:] = [WINNERS]
        results.append(WINNERS)
        for opset in model.opset_import:
            if opset.domain == "" and opset.version == 7:
                opset.version = 8  # which adds the indices and changes nothing else
    image_element = helper.np_dtype_to_tensor_dtype(spec.dtype)
    trunk = sessions(spec.name, image_element, results)
    if cut.pool == "max":
        del pool.output[1:]

    feature_element = TensorProto.DOUBLE if trunk.own.get_outputs()[0].type == "tensor(double)" else TensorProto.FLOAT
    head_sessions = sessions(cut.head_input, feature_element, [cut.logits])
    head = replace(network, sessions=head_sessions, input_name=cut.head_input, output_name=cut.logits)
    if _has_float16(black_box) or cut.logits != network.output_name:
        network = replace(network, sessions=sessions(spec.name, image_element, [cut.logits]), output_name=cut.logits)
    return Halves(cut, spec, trunk, head, network)


def _widen(graph: onnx.GraphProto, folder: str) -> None:
    """Differences of float16 logits would be noise."""
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor, folder).astype(np.float32), tensor.name)
            )
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT


def extract(model: onnx.ModelProto, source: str, element: int, results: Sequence[str]) -> onnx.ModelProto:
    """onnx's own extractor needs inferred shapes, and keeps the batch size that they have."""
    needed = set(results) - {source}
    nodes = []
    for node in reversed(model.graph.node):
        if not needed.isdisjoint(node.output):
            needed |= set(node.input) - {source}
            nodes.append(node)
    graph = helper.make_graph(
        nodes[::-1],
        "half",
        [helper.make_tensor_value_info(source, element, None)],
        [onnx.ValueInfoProto(name=name) for name in results],
        [tensor for tensor in model.graph.initializer if tensor.name in needed],
    )
    # From IR version 4 on, weights need not be listed as inputs.
    return helper.make_model(
        graph, opset_imports=model.opset_import, functions=model.functions, ir_version=max(4, model.ir_version)
    )
