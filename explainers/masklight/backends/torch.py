"""A PyTorch module. It runs on its own device, in evaluation mode, and is left as it was found."""

import contextlib
import hashlib
import itertools
import sys
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from masklight.backends.black_box import BlackBox
from masklight.backends.function import FunctionNetwork, contract_in_python, network_fields, paced
from masklight.backends.opaque import probed
from masklight.backends.probing import probe_images, same_to_rounding, score_images
from masklight.core.arrays import Array
from masklight.core.errors import ModelError
from masklight.core.workers import Workers

SAMPLED_WEIGHTS = 8  # of each tensor, since its sum wouldn't show a change of order

_in_use: WeakKeyDictionary[Any, threading.Lock] = WeakKeyDictionary()  # a module may have been loaded twice


@dataclass(frozen=True, kw_only=True)
class ModuleNetwork(FunctionNetwork):
    module: Any
    like: Any  # an empty tensor of the module's type, on its device
    fingerprint: bytes
    channels_last: bool = False  # in memory only: the axes keep their order

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        import torch

        training = [part for part in self.module.modules() if getattr(part, "training", False)]
        for part in training:
            part.training = False
        try:
            with torch.no_grad():
                yield
        finally:
            for part in training:
                part.training = True

    def call(self, batch: Array) -> Any:
        import torch

        memory_format = torch.channels_last if self.channels_last else torch.preserve_format
        return self.module(torch.from_numpy(batch).to(self.like, memory_format=memory_format))

    def has_changed(self) -> bool:
        return _fingerprint(self.module) != self.fingerprint

    @property
    def place(self) -> str:
        return str(self.like.device.type)


def accepts(source: object) -> bool:
    return "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module)


def load(module: Any, keywords: Mapping[str, Any], device: str) -> BlackBox:
    import torch

    keys, spec = contract_in_python(keywords)
    floats = (tensor for tensor in _weights(module) if tensor.is_floating_point())
    like = next(floats, torch.empty(0)).new_empty(0)
    fields = network_fields(keys, spec)
    fields["in_use"] = _in_use.setdefault(module, threading.Lock())
    if like.device.type != "cpu":
        fields["workers"] = Workers(2)  # one renders a batch while the other's is on the GPU
    network = ModuleNetwork(function=module, module=module, like=like, fingerprint=_fingerprint(module), **fields)
    digest = hashlib.sha256()
    for tensor in _weights(module):
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy())
    precision = str(like.dtype).removeprefix("torch.")
    name = type(module).__name__
    black_box = probed(name, network, spec, keys, identity=digest.digest(), precision=precision)
    return paced(black_box, _channels_last(black_box))


def _channels_last(black_box: BlackBox) -> ModuleNetwork | None:
    """Convolutions and pooling are up to twice as fast on such batches, but a module that calls `view` may fail."""
    network, spec = black_box.network, black_box.input
    if not (isinstance(network, ModuleNetwork) and spec.layout == "nchw" and spec.height and spec.width):
        return None
    variant, probes = replace(network, channels_last=True), probe_images(spec, black_box.probe_size)
    try:
        found, expected = (score_images(each, spec, probes) for each in (variant, network))
    except ModelError:
        return None
    return variant if same_to_rounding(found, expected, float16=False) else None


def _weights(module: Any) -> list[Any]:
    tensors = itertools.chain(module.parameters(), module.buffers())
    return [tensor.detach().dequantize() if tensor.is_quantized else tensor.detach() for tensor in tensors]


def _fingerprint(module: Any) -> bytes:
    """Cheap enough for every call. Training, loading or shuffling weights and moving the module all change it."""

    def summary(tensor: Any) -> tuple[Any, ...]:
        values = tensor.flatten()
        return values.sum().item(), values[:: 1 + len(values) // SAMPLED_WEIGHTS].tolist(), tensor.dtype, tensor.device

    return repr([summary(tensor) for tensor in _weights(module)]).encode()
