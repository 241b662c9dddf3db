"""A model as a function that autograd can follow: a PyTorch module, or an ONNX graph that is converted to one."""

import contextlib
import importlib.util
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from masklight.backends.black_box import BlackBox
from masklight.backends.onnx.black_box import OnnxBlackBox
from masklight.backends.onnx.conversion import converted
from masklight.backends.onnx.layers import logits_of
from masklight.backends.torch import ModuleNetwork
from masklight.contract.inputs import InputSpec
from masklight.core.errors import InvalidInput

_converted: WeakKeyDictionary[BlackBox, Any] = WeakKeyDictionary()  # the module, or why there is none
_converting = threading.Lock()


@dataclass(frozen=True)
class Differentiable:
    module: Any
    like: Any  # an empty tensor of the module's type, on its device
    spec: InputSpec
    output_name: str | None = None
    ends_in_logits: bool = True
    network: ModuleNetwork | None = None  # if the module is the user's

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        import torch

        with contextlib.ExitStack() as stack:
            if self.network:
                stack.enter_context(self.network.in_use)
                stack.enter_context(self.network.evaluating())
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            yield

    def outputs(self, image: Any) -> Any:
        """One row, for a tensor of [channels, height, width]."""
        copies = self.spec.fixed_batch or 1
        batch = image.to(self.like).expand(copies, -1, -1, -1)
        batch = batch.permute(0, 2, 3, 1) if self.spec.channels_last else batch
        # A copy, since a model may change its input in place.
        returned = self.module(batch.reshape(self.spec.batch_shape(copies, image.shape[1:])).clone())
        return (returned[self.output_name or "logits"] if isinstance(returned, Mapping) else returned).reshape(
            copies, -1
        )[0]


def check_differentiable(black_box: BlackBox) -> None:
    """As far as that is known without importing PyTorch."""
    with _explaining_refusal():
        if black_box.detects or black_box.input.letterbox:
            raise InvalidInput("it is a detector, or has a letterbox")
        if isinstance(black_box.network, ModuleNetwork):
            return
        if not isinstance(black_box, OnnxBlackBox):
            raise InvalidInput("it is neither a PyTorch module nor an ONNX file")
        if black_box.precision == "int8":
            raise InvalidInput("it is quantised")
        logits_of(black_box)
        if isinstance(reason := _converted.get(black_box), str):
            raise InvalidInput(reason)
    if not all(map(importlib.util.find_spec, ("torch", "onnx2pytorch"))):
        raise InvalidInput("method: the input's gradient needs PyTorch; install the extra [torch]")


def differentiable(black_box: BlackBox) -> Differentiable:
    check_differentiable(black_box)
    spec, network = black_box.input, black_box.network
    if isinstance(network, ModuleNetwork):
        in_logits = black_box.output.kind.endswith("logits")
        return Differentiable(network.module, network.like, spec, network.output_name, in_logits, network)
    assert isinstance(black_box, OnnxBlackBox)
    with _converting:
        if black_box not in _converted:
            try:
                _converted[black_box] = converted(black_box)
            except InvalidInput as reason:
                if type(reason) is not InvalidInput:  # a limit, which may not hold next time
                    raise
                _converted[black_box] = str(reason)
    check_differentiable(black_box)
    import torch

    return Differentiable(
        _converted[black_box], torch.empty(0, dtype=torch.float64 if spec.dtype == "float64" else torch.float32), spec
    )


@contextlib.contextmanager
def _explaining_refusal() -> Iterator[None]:
    try:
        yield
    except InvalidInput as reason:
        raise InvalidInput(f"method: this model has no gradient to follow: {reason}; use a black-box method") from None
