"""A float32 graph, rewritten in int8 or float16 with the same inputs and outputs."""

import functools
import tempfile
import types
from collections.abc import Iterator
from pathlib import Path

import onnx

from masklight.core.arrays import Array

# Coarse probabilities would lose the small ones, on which log-odds rest.
ACTIVATIONS = ["Softmax", "LogSoftmax", "Sigmoid"]
QUANTISED = ["Conv", "Gemm", "MatMul", "Add", "Relu", "Clip", "Concat", "MaxPool", "AveragePool", "GlobalAveragePool"]
PER_CHANNEL_OPSET = 13


def in_float16(model: onnx.ModelProto, folder: Path) -> onnx.ModelProto:
    from onnxruntime.transformers import float16

    half: onnx.ModelProto = float16.convert_float_to_float16(
        _with_weights(model, folder), keep_io_types=True, op_block_list=float16.DEFAULT_OP_BLOCK_LIST + ACTIVATIONS
    )
    return half


def in_int8(
    model: onnx.ModelProto, folder: Path, calibration: Iterator[dict[str, Array]], weight_bits: int
) -> onnx.ModelProto:
    from onnxruntime import quantization

    opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        onnx.save(_with_weights(model, folder), path)
        quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
        quantization.quantize_static(
            path,
            path,
            types.SimpleNamespace(get_next=functools.partial(next, calibration, None)),
            op_types_to_quantize=QUANTISED,
            per_channel=opset >= PER_CHANNEL_OPSET,
            activation_type=quantization.QuantType.QUInt8,
            reduce_range=weight_bits == 7,
            extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm", "MatMul"]},  # logits stay fine
        )
        return onnx.load(path)


def _with_weights(model: onnx.ModelProto, folder: Path) -> onnx.ModelProto:
    whole = onnx.ModelProto()
    whole.CopyFrom(model)
    onnx.load_external_data_for_model(whole, str(folder))
    return whole
