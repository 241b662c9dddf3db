"""Reading an ONNX file, and the few edits that make its graph easier to feed."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper, numpy_helper

from masklight.contract.inputs import TensorInfo
from masklight.core.call import reserving
from masklight.core.errors import ModelError
from masklight.devices.graphs import constants, dims_of, fed_inputs

# Operators that pass scores on in another shape or type.
RESHAPING = frozenset(
    ["Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast", "Dropout", "QuantizeLinear", "DequantizeLinear"]
)
# Operators with a quantised result, and the position of its scale among their inputs. Its zero point follows that.
QUANTISING = {
    "QuantizeLinear": 1,
    "QLinearSoftmax": 3,
    "QLinearSigmoid": 3,
    "QLinearGlobalAveragePool": 3,
    "QLinearConv": 6,
    "QLinearMatMul": 6,
    "QLinearAdd": 6,
    "QLinearMul": 6,
    "QGemm": 7,
}
OLDEST_OPSET = 7
LARGEST_MESSAGE = 2**31 - 2**24


def read_graph(path: Path) -> tuple[onnx.ModelProto, str, list[Path]]:
    """The model, the SHA-256 of its file followed by any files of weights, and those files."""
    try:
        content = path.read_bytes()
        model = onnx.load_model_from_string(content)
    except OSError as failure:
        raise ModelError(f"can't read {path.name}: {failure.strerror}") from None
    except Exception:
        raise ModelError(f"{path.name} isn't an ONNX model, or it is incomplete") from None
    if not model.graph.node:
        raise ModelError(f"{path.name} isn't an ONNX model: it has no graph")
    for opset in model.opset_import:
        if opset.domain in ("", "ai.onnx") and opset.version < OLDEST_OPSET and _uses_standard_operators(model):
            raise ModelError(f"the graph has opset {opset.version}; export it again with opset {OLDEST_OPSET} or later")

    digest = hashlib.sha256(content)
    external = [
        (tensor, external_data_helper.ExternalDataInfo(tensor))
        for tensor in model.graph.initializer
        if external_data_helper.uses_external_data(tensor)
    ]
    locations = [Path(location) for location in sorted({info.location for _, info in external})]
    files = [path.parent / location for location in locations]
    for location, file in zip(locations, files, strict=True):
        if location.is_absolute() or ".." in location.parts or not file.is_file():
            raise ModelError(f"the weights file {location.name!r} is missing; put it beside {path.name}")
        with file.open("rb") as weights:
            hashlib.file_digest(weights, lambda: digest)
    # onnxruntime would map the files, and so see them change. Beyond protobuf's limit, only shapes can come in.
    fits = len(content) + sum(file.stat().st_size for file in files) < LARGEST_MESSAGE
    for tensor, info in external:
        if fits or tensor.data_type == onnx.TensorProto.INT64:
            with (path.parent / info.location).open("rb") as weights:
                weights.seek(info.offset or 0)
                tensor.raw_data = weights.read(info.length or -1)
            if len(tensor.raw_data) < (info.length or 0):
                raise ModelError(f"the weights file {Path(info.location).name!r} is incomplete")
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    return model, digest.hexdigest(), files


def stored_bytes(path: Path) -> int:
    """Of a model's file, and of the files of weights that it names."""
    try:
        with reserving(2 * path.stat().st_size):
            tensors = onnx.load_model_from_string(path.read_bytes()).graph.initializer
            names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    except OSError, DecodeError:
        return 0  # `read_graph` says what is wrong
    files = {path, *(path.parent / name for name in names)}
    return sum(file.stat().st_size for file in files if file.is_file())


def _uses_standard_operators(model: onnx.ModelProto) -> bool:
    return any(node.domain in ("", "ai.onnx") for node in model.graph.node)


def tensor_info(value: onnx.ValueInfoProto) -> TensorInfo:
    element = onnx.TensorProto.DataType.Name(value.type.tensor_type.elem_type).lower()
    element = {"float": "float32", "double": "float64", "undefined": "not a tensor"}.get(element, element)
    return TensorInfo(value.name, element, dims_of(value))


def producers(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    return {name: node for node in graph.node for name in node.output}


def last_operation(graph: onnx.GraphProto, name: str) -> onnx.NodeProto | None:
    """The node that computes a tensor's values, past any that only reshape them."""
    made_by = producers(graph)
    node = made_by.get(name)
    while node is not None and node.op_type in RESHAPING:
        node = made_by.get(node.input[0])
    return node


def fix_inputs(graph: onnx.GraphProto, values: Mapping[str, object]) -> None:
    """Turn inputs that aren't the image into constants."""
    inputs = {value.name: value for value in fed_inputs(graph)}
    for name, value in values.items():
        if name not in inputs:
            raise ModelError(f"extra_inputs: the graph has no input {name!r}; it has {', '.join(inputs)}")
        array = np.array(value, helper.tensor_dtype_to_np_dtype(inputs[name].type.tensor_type.elem_type))
        array = array.reshape((1,) * (len(dims_of(inputs[name])) - array.ndim) + array.shape)
        graph.node.insert(0, helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array)))
        graph.input.remove(inputs[name])


def remove_zipmaps(graph: onnx.GraphProto) -> None:
    """Return the table of scores that a ZipMap would turn into one dictionary a row."""
    outputs = {value.name: value for value in graph.output}
    for node in graph.node:
        if node.op_type == "ZipMap" and node.output[0] in outputs:
            name = node.output[0]
            node.CopyFrom(helper.make_node("Identity", list(node.input), [name]))
            outputs[name].CopyFrom(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, None]))


def dequantise_outputs(graph: onnx.GraphProto) -> None:
    """Turn the 8-bit outputs of a fully quantised graph into the real values that they stand for."""
    for value in graph.output:
        made_by = producers(graph)
        last = source = made_by.get(value.name)
        while source is not None and source.op_type in RESHAPING - {"QuantizeLinear", "DequantizeLinear", "Cast"}:
            source = made_by.get(source.input[0])
        is_8_bit = value.type.tensor_type.elem_type in (onnx.TensorProto.UINT8, onnx.TensorProto.INT8)
        if is_8_bit and last and source and source.op_type in QUANTISING:
            last.output[0] = f"{value.name}_quantised"
            scale_and_zero = source.input[QUANTISING[source.op_type] :][:2]
            graph.node.append(helper.make_node("DequantizeLinear", [last.output[0], *scale_and_zero], [value.name]))
            value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT


def embedded_labels(graph: onnx.GraphProto) -> tuple[str, ...] | None:
    """The class names that scikit-learn's exporter leaves in the graph."""
    for node in reversed(graph.node):
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels_"):
                return tuple(text.decode() for text in attribute.strings) or tuple(map(str, attribute.ints))
    return None


def with_free_batch(model: onnx.ModelProto, input_name: str, folder: Path) -> onnx.ModelProto:
    """A copy of a batch-1 graph that takes any batch. It may be wrong: compare it with the original before use."""
    free = onnx.ModelProto()
    free.CopyFrom(model)
    graph = free.graph
    del graph.value_info[:]
    next(value for value in graph.input if value.name == input_name).type.tensor_type.shape.dim[0].dim_param = "batch"
    for value in graph.output:
        value.type.tensor_type.ClearField("shape")

    fixed = constants(graph)
    from_image = {input_name}
    new_shapes = []
    for node in graph.node:
        if from_image.isdisjoint(node.input):
            continue
        from_image.update(node.output)
        if node.op_type == "Reshape" and node.input[1] in fixed:
            shape = numpy_helper.to_array(fixed[node.input[1]], str(folder)).copy()
            if shape.size and shape[0] == 1:
                shape[0] = 0 if -1 in shape else -1  # 0 copies the input's batch size
                node.input[1] = f"{node.output[0]}_batched_shape"
                del node.attribute[:]  # `allowzero` would take that 0 literally
                new_shapes.append(
                    helper.make_node("Constant", [], [node.input[1]], value=numpy_helper.from_array(shape))
                )
    for node in new_shapes:
        graph.node.insert(0, node)
    return free
