"""A black box whose graph is at hand, so that white-box methods can open it."""

from dataclasses import dataclass
from pathlib import Path

import onnx

from masklight.backends.black_box import BlackBox
from masklight.backends.onnx.footprint import Footprint
from masklight.backends.onnx.network import OnnxNetwork
from masklight.contract.inputs import InputSpec
from masklight.core.arrays import Size
from masklight.devices.graphs import has_float16_weights


@dataclass(frozen=True, eq=False, kw_only=True)
class OnnxBlackBox(BlackBox):
    network: OnnxNetwork
    model: onnx.ModelProto
    footprint: Footprint
    folder: Path

    def activation_bytes(self, size: Size) -> int:
        return self.footprint.activation_bytes(size)


def precision_of(graph: onnx.GraphProto, spec: InputSpec) -> str:
    if any("Quantize" in node.op_type or node.op_type.startswith("QLinear") for node in graph.node):
        return "int8"
    if has_float16_weights(graph):
        return "float16"
    return spec.dtype.name if spec.dtype.kind == "f" else "float32"
