"""An ONNX graph as a PyTorch module, up to its logits. It must score probe images as onnxruntime does."""

import sys
import warnings
from typing import Any

import numpy as np
from onnx import external_data_helper, helper

from masklight.backends.onnx.black_box import OnnxBlackBox
from masklight.backends.onnx.halves import copying_bytes, extract, in_float32
from masklight.backends.onnx.layers import logits_of
from masklight.backends.probing import probe_images, same_to_rounding
from masklight.core.call import checkpoint, current_call, reserving
from masklight.core.errors import InvalidInput

TORCH_BYTES = 2**29  # that importing it takes


def converted(black_box: OnnxBlackBox) -> Any:
    with reserving(copying_bytes(black_box) + TORCH_BYTES * ("torch" not in sys.modules)):
        import torch
        from onnx2pytorch import ConvertModel

        (whole, spec), device = in_float32(black_box), black_box.network.device
        model = extract(whole, spec.name, helper.np_dtype_to_tensor_dtype(spec.dtype), [logits_of(black_box)])
        external_data_helper.load_external_data_for_model(model, str(black_box.folder))
        sessions, copies = device.open_sessions(model), spec.fixed_batch or 1
        batches = [
            spec.arrange(np.repeat(each[None], copies, axis=0)) for each in probe_images(spec, black_box.probe_size)
        ]
        expected = current_call().run(
            device.workers, lambda: [sessions.own.run(None, {spec.name: each})[0] for each in batches]
        )
        try:
            with warnings.catch_warnings(action="ignore"), torch.no_grad():
                module = ConvertModel(model).eval().requires_grad_(False)
                found = [
                    module(torch.tensor(each.astype(np.result_type(each, np.float32)))).numpy() for each in batches
                ]
        except Exception as failure:  # a converter meets what it lacks with any kind of error
            checkpoint()
            raise InvalidInput(f"its graph doesn't convert to PyTorch ({failure!r:.200})") from failure
    if not same_to_rounding(np.ravel(found), np.ravel(expected), float16=False):
        raise InvalidInput("converted to PyTorch, its graph gives other scores than in onnxruntime")
    return module
