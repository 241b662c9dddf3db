"""The keys that a model file declares itself: in its metadata, on its input's axes, or by its first operators."""

import ast
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from masklight.contract.graph import RESHAPING, constants, dims_of, fed_inputs
from masklight.contract.keys import Keys
from masklight.errors import ModelError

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


def with_declared_keys(model: onnx.ModelProto, keys: Keys, folder: str) -> tuple[Keys, dict[str, str]]:
    """The contract's keys, completed by the model's own, and where each of those came from."""
    inputs, stated = fed_inputs(model.graph), keys.model_fields_set
    if len(inputs) != 1:
        return keys, {}
    metadata = {entry.key.lower(): entry.value for entry in model.metadata_props}
    declared = {
        key: (value, METADATA) for key, value in _from_metadata(metadata, inputs[0], stated) if key not in stated
    }
    denotations = tuple(dim.denotation for dim in inputs[0].type.tensor_type.shape.dim)
    if denotations in AXIS_DENOTATIONS and "layout" not in stated:
        declared["layout"] = (AXIS_DENOTATIONS[denotations], "the input's axes")
    takes_floats = inputs[0].type.tensor_type.elem_type != onnx.TensorProto.UINT8
    if takes_floats and NORMALISATION.isdisjoint({*stated, *declared}):
        white = _white_level(model.graph, inputs[0].name, folder)
        declared |= {"scale": (white, "the graph's first operators")} if white else {}
    values = keys.model_dump(exclude_unset=True) | {key: value for key, (value, _) in declared.items()}
    return Keys.parse(values, ModelError), {key: source for key, (_, source) in declared.items()}


def _from_metadata(metadata: dict[str, str], image: onnx.ValueInfoProto, stated: set[str]) -> Iterator[tuple[str, Any]]:
    def choice(name: str, choices: dict[str, Any], cure: str) -> Any:
        if (value := metadata[name].lower()) not in choices:
            raise ModelError(f"{METADATA} gives {name} as {metadata[name]!r:.60}, which isn't supported; {cure}")
        return choices[value]

    as_stored = metadata.get("image.bitmappixelformat", "rgba8").lower() == "rgba8"
    if not as_stored and "channels" not in stated:
        yield "channels", choice("image.bitmappixelformat", PIXEL_FORMATS, "set channels")
    if "image.nominalpixelrange" in metadata and NORMALISATION.isdisjoint(stated):
        yield from choice("image.nominalpixelrange", PIXEL_RANGES, "set scale, mean and std").items()
    if "names" in metadata and "labels" not in stated:
        yield "labels", _class_names(metadata["names"])
    if metadata.get("task") == "classify" and "imgsz" in metadata:  # by Ultralytics
        yield "fit", "resize-crop"
        if not all(dims_of(image)[1:]):
            yield "size", json.loads(metadata["imgsz"])


def _class_names(text: str) -> list[object]:
    """Ultralytics writes a Python dictionary from index to name, and its older releases a list."""
    try:
        names = ast.literal_eval(text)
        if isinstance(names, dict):
            by_index = {int(index): name for index, name in names.items()}
            return [by_index[index] for index in range(len(names))]
        if isinstance(names, list):
            return names
    except (SyntaxError, ValueError, TypeError, KeyError):
        pass
    raise ModelError(f"labels: can't read the names in {METADATA}, {text!r:.60}; set this key")


def _white_level(graph: onnx.GraphProto, name: str, folder: str) -> int | None:
    """The range that a graph expects if it begins by rescaling pixels itself, as Keras's do."""
    fixed = constants(graph)
    gain, offset = 1.0, 0.0
    while len(readers := [node for node in graph.node if name in node.input and node.op_type != "Shape"]) == 1:
        (node,) = readers
        others = [fixed[each] for each in node.input if each in fixed]
        if node.op_type in ("Mul", "Div", "Add", "Sub") and others and np.prod(others[0].dims) <= 4:
            value = float(numpy_helper.to_array(others[0], folder).astype(float).mean())
            if not value or (node.op_type in ("Div", "Sub") and node.input[0] != name):
                break
            factor = {"Mul": value, "Div": 1 / value}.get(node.op_type, 1)
            gain, offset = gain * factor, offset * factor + {"Add": value, "Sub": -value}.get(node.op_type, 0)
            for divisor, white in WHITE_LEVELS.items():
                if abs(gain * divisor - 1) < 1e-3:
                    return white
        elif node.op_type not in RESHAPING | {"Transpose", "Resize", "Pad", "Slice", "Gather"}:
            break
        name = node.output[0]
    if max(1, abs(offset)) > LARGEST_UNIT_STEP * abs(gain):
        raise ModelError(
            f"scale: the graph begins with {gain:.4g} × input {offset:+.4g}, which doesn't suit pixels in 0..1; "
            "set this key to their white level, such as 255, or to 1 if they do lie in 0..1"
        )
    return None
