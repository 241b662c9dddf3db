"""The keys that a model file declares itself: in its metadata, on its input's axes, or by its first operators."""

import ast
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from masklight.backends.onnx.graph import RESHAPING
from masklight.contract.keys import Contract
from masklight.core.arrays import Floats
from masklight.core.errors import ModelError
from masklight.devices.graphs import constants, dims_of, fed_inputs

METADATA = "the model's metadata"
NORMALISATION = frozenset(["scale", "mean", "std"])

# ONNX's image metadata, whose keys and values may be in any letter case.
PIXEL_FORMATS = {"gray8": "gray", "rgb8": "rgb", "bgr8": "bgr"}
PIXEL_RANGES: dict[str, dict[str, float]] = {
    "nominalrange_0_255": {"scale": 255},
    "normalized_0_1": {"scale": 1},
    "normalized_1_1": {"scale": 2, "mean": 1},
    "nominalrange_16_235": {"scale": 219, "mean": -16},
}
AXIS_DENOTATIONS = {
    ("DATA_BATCH", "DATA_CHANNEL", "DATA_FEATURE", "DATA_FEATURE"): "nchw",
    ("DATA_BATCH", "DATA_FEATURE", "DATA_FEATURE", "DATA_CHANNEL"): "nhwc",
}

# What a graph divides its input by, and the white level that this implies.
WHITE_LEVELS = {255: 255, 256: 255, 127.5: 255, 128: 255, 65535: 65535, 65536: 65535}
LARGEST_UNIT_STEP = 16  # no normalisation of pixels in 0..1 divides by more, or subtracts more
WIDEST_GAINS = 4  # the ratio between the factors of one normalisation; a wider spread is a layer's weights
KEEPING_RANGE = RESHAPING | {"Transpose", "Resize", "Pad", "Slice", "Gather", "Clip"}


def with_declared_keys(model: onnx.ModelProto, keys: Contract, folder: str) -> tuple[Contract, dict[str, str]]:
    """The contract's keys, completed by the model's own, and where each of those came from."""
    inputs, stated = fed_inputs(model.graph), keys.model_fields_set
    if len(inputs) != 1:
        return keys, {}
    metadata = {entry.key.lower(): entry.value for entry in model.metadata_props}
    declared = {key: (value, METADATA) for key, value in _from_metadata(metadata, inputs[0], keys) if key not in stated}
    denotations = tuple(dim.denotation for dim in inputs[0].type.tensor_type.shape.dim)
    if denotations in AXIS_DENOTATIONS and "layout" not in stated:
        declared["layout"] = (AXIS_DENOTATIONS[denotations], "the input's axes")
    if _takes_floats(inputs[0]) and _exceeds_unit_steps(keys) and "scale" not in {*stated, *declared}:
        raise ModelError(
            "scale: mean and std don't suit pixels in 0..1; "
            "set this key to their white level, such as 255, or to 1 if they do lie in 0..1"
        )
    if _takes_floats(inputs[0]) and NORMALISATION.isdisjoint({*stated, *declared}):
        white = _white_level(model.graph, inputs[0].name, folder)
        declared |= {"scale": (white, "the graph's first operators")} if white else {}
    values = keys.model_dump(exclude_unset=True) | {key: value for key, (value, _) in declared.items()}
    return Contract.parse(values, ModelError), {key: source for key, (_, source) in declared.items()}


def _takes_floats(image: onnx.ValueInfoProto) -> bool:
    return image.type.tensor_type.elem_type != onnx.TensorProto.UINT8


def _exceeds_unit_steps(keys: Contract) -> bool:
    return max(map(abs, keys.mean + keys.std)) > LARGEST_UNIT_STEP


def _from_metadata(metadata: dict[str, str], image: onnx.ValueInfoProto, keys: Contract) -> Iterator[tuple[str, Any]]:
    stated = keys.model_fields_set

    def choice(name: str, choices: dict[str, Any], cure: str) -> Any:
        if (value := metadata[name].lower()) not in choices:
            raise ModelError(f"{METADATA} gives {name} as {metadata[name]!r:.60}, which isn't supported; {cure}")
        return choices[value]

    as_stored = metadata.get("image.bitmappixelformat", "rgba8").lower() == "rgba8"
    if not as_stored and "channels" not in stated:
        yield "channels", choice("image.bitmappixelformat", PIXEL_FORMATS, "set channels")
    pixel_range = metadata.get("image.nominalpixelrange", "").lower()
    fits_the_type = _takes_floats(image) or not pixel_range.startswith("normalized")  # bytes can't hold fractions
    if pixel_range and fits_the_type and NORMALISATION.isdisjoint(stated):
        yield from choice("image.nominalpixelrange", PIXEL_RANGES, "set scale, mean and std").items()
    elif pixel_range == "nominalrange_0_255" and _exceeds_unit_steps(keys):
        yield "scale", 255
    if "names" in metadata and "labels" not in stated:
        if (names := _class_names(metadata["names"])) is not None:
            yield "labels", names
        elif "imgsz" in metadata or "ultralytics" in metadata.get("author", "").lower():
            raise ModelError(f"labels: can't read the names in {METADATA}, {metadata['names']!r:.60}; set this key")
    if metadata.get("task") == "classify" and "imgsz" in metadata:  # by Ultralytics
        yield "fit", "resize-crop"
        if not all(dims_of(image)[1:]):
            yield "size", json.loads(metadata["imgsz"])


def _class_names(text: str) -> list[object] | None:
    """Ultralytics writes a Python dictionary from index to name, and its older releases a list."""
    try:
        names = ast.literal_eval(text)
        if isinstance(names, dict):
            by_index = {int(index): name for index, name in names.items()}
            return [by_index[index] for index in range(len(names))]
        if isinstance(names, list):
            return names
    except SyntaxError, ValueError, TypeError, KeyError:
        pass
    return None


def _white_level(graph: onnx.GraphProto, name: str, folder: str) -> int | None:
    """The range that a graph expects if it begins by rescaling pixels itself, as Keras's do."""
    fixed = constants(graph)
    for node in graph.node:
        if node.op_type in ("Cast", "Identity", "Reshape", "Unsqueeze") and node.input[0] in fixed:
            fixed[node.output[0]] = fixed[node.input[0]]
    gain, offset, white = 1.0, 0.0, None
    while len(readers := [node for node in graph.node if name in node.input and node.op_type != "Shape"]) == 1:
        (node,) = readers
        if node.op_type not in KEEPING_RANGE:
            if node.op_type not in ("Mul", "Div", "Add", "Sub", "BatchNormalization"):
                break
            others = [numpy_helper.to_array(fixed[each], folder).astype(float) for each in node.input if each in fixed]
            if not (step := _linear_step(node, name, others)) or (white and node.op_type == "BatchNormalization"):
                break
            gain, offset = gain * step[0], offset * step[0] + step[1]
            white = next((level for divisor, level in WHITE_LEVELS.items() if abs(gain * divisor - 1) < 1e-3), white)
            if node.op_type == "BatchNormalization":
                break
        name = node.output[0]
    if white and abs(gain) < 0.99:  # unless a later step undoes the division
        return white
    if max(1, abs(offset)) > LARGEST_UNIT_STEP * abs(gain):
        raise ModelError(
            f"scale: the graph begins with {gain:.4g} × input {offset:+.4g}, which doesn't suit pixels in 0..1; "
            "set this key to their white level, such as 255, or to 1 if they do lie in 0..1"
        )
    return None


def _linear_step(node: onnx.NodeProto, name: str, others: list[Floats]) -> tuple[float, float] | None:
    """The mean gain and offset that a node applies to the tensor `name`, given its constant inputs."""
    if node.op_type == "BatchNormalization" and len(others) == 4:
        mean, deviation = float(others[2].mean()), float(np.sqrt(others[3].mean() + 1e-5))
        return 1 / deviation, -mean / deviation
    if len(others) != 1 or (node.op_type not in ("Mul", "Add") and node.input[0] != name):
        return None
    value = float(others[0].mean())
    if node.op_type in ("Add", "Sub"):
        return 1, value if node.op_type == "Add" else -value
    if not value or (others[0].size > 4 and others[0].max() > WIDEST_GAINS * others[0].min()):
        return None
    return value if node.op_type == "Mul" else 1 / value, 0
