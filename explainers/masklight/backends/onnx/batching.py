"""Proves at load how many images a graph can score at once without changing their scores."""

from dataclasses import replace
from pathlib import Path

import onnx

from masklight.backends.onnx.graph import with_free_batch
from masklight.backends.onnx.network import OnnxNetwork
from masklight.backends.probing import NOTHING_DETECTED, same_to_rounding, score_images
from masklight.contract.inputs import InputSpec
from masklight.core.arrays import Floats
from masklight.core.call import checkpoint
from masklight.devices.graphs import has_float16_weights

DYNAMIC_QUANTISATION = ("DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM")


def settle_batching(
    model: onnx.ModelProto, folder: Path, singly: OnnxNetwork, spec: InputSpec, probes: Floats, expected: Floats
) -> tuple[onnx.ModelProto, OnnxNetwork, str]:
    """The graph and network to use, and why. `expected` is what `singly` gave for the probes, one at a time."""
    if any(node.op_type in DYNAMIC_QUANTISATION for node in model.graph.node):
        return model, singly, "one image at a time: dynamic quantisation would mix a batch's rows"
    if not spec.layout.startswith("n"):
        return model, singly, "one image at a time: the input has no batch axis"
    if singly.decoder and not expected.any():
        return model, singly, NOTHING_DETECTED

    batched_model, batched = model, replace(singly, one_at_a_time=False)
    reason = f"always {spec.fixed_batch}, as the graph demands" if spec.fixed_batch else "any size"
    try:
        if spec.fixed_batch == 1:
            batched_model = with_free_batch(model, spec.name, folder)
            batched = replace(batched, sessions=singly.device.open_sessions(batched_model, folder), fixed_batch=None)
            reason = "any size: the batch-1 graph was opened up, and probe images score the same"
        scores = score_images(batched, spec, probes)
    except Exception:  # whatever a batch trips over, the graph still runs as it is
        checkpoint()
        return model, singly, "one image at a time: the graph fails on a batch"

    if not same_to_rounding(scores, expected, float16=has_float16_weights(model.graph)):
        return model, singly, "one image at a time: in a batch, probe images score differently"
    return batched_model, batched, reason
