"""A Python function from a float32 batch, [images, channels, height, width], to its scores, [images, classes]."""

import contextlib
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from masklight.backends.batch_timing import Pace, fastest_pace
from masklight.backends.black_box import BlackBox
from masklight.backends.detectors.layouts import Outputs
from masklight.backends.network import Network
from masklight.backends.opaque import probed, score_rows
from masklight.contract.inputs import InputSpec, TensorInfo, resolve_input
from masklight.contract.keys import IF_DETECTOR, Contract, read_keys, refuse_connection_keys
from masklight.core.arrays import Array
from masklight.core.blas import own_blas_threads
from masklight.core.errors import ModelError
from masklight.core.workers import Workers
from masklight.devices.device import open_device
from masklight.devices.failures import OUT_OF_MEMORY, OutOfMemory

CLEARLY_FASTER = 0.95  # times the seconds


@dataclass(frozen=True, kw_only=True)
class FunctionNetwork(Network):
    """It runs in the caller's thread. A model spreads over all cores, and any thread beside it would stall one."""

    function: Callable[[Array], Any]
    layout: str
    output_name: str | None
    pace: Pace | None = None
    in_use: threading.Lock = field(default_factory=threading.Lock)  # few models are thread-safe

    def run(self, batch: Array) -> Array:
        step = max(1, self.pace.call_values // batch[0].size) if self.pace else len(batch)
        pieces = (batch[start : start + step] for start in range(0, len(batch), step))
        with self.in_use, self.evaluating():
            return np.concatenate([self._rows(self._returned(piece), piece) for piece in pieces])

    def named_outputs(self, batch: Array) -> Outputs:
        with self.in_use, self.evaluating():
            return _by_name(self._returned(batch))

    def usual_batch_size(self, values_an_image: int) -> int:
        if not self.pace:
            return super().usual_batch_size(values_an_image)
        return max(1, self.pace.call_values // values_an_image) * self.pace.calls_a_batch

    def _rows(self, returned: Any, batch: Array) -> Array:
        if self.decoder:
            return self.decoder.tables(_by_name(returned), batch.shape)
        return score_rows(_as_array(returned, self.output_name), batch, self.layout)

    def _returned(self, batch: Array) -> Any:
        try:
            return self.call(batch)
        except Exception as failure:
            kind = OutOfMemory if isinstance(failure, MemoryError) or OUT_OF_MEMORY.search(str(failure)) else ModelError
            given = f"{batch.dtype.name}{list(batch.shape)}"
            raise kind(f"the model raised {type(failure).__name__} for a batch of {given}: {failure}") from failure

    def running(self) -> contextlib.AbstractContextManager[None]:
        return own_blas_threads()

    def evaluating(self) -> contextlib.AbstractContextManager[None]:
        """What surrounds the calls for one batch."""
        return contextlib.nullcontext()

    def call(self, batch: Array) -> Any:
        return self.function(batch)


def accepts(source: object) -> bool:
    return callable(source)


def load(function: Callable[[Array], Any], keywords: Mapping[str, Any], device: str) -> BlackBox:
    keys, spec = contract_in_python(keywords)
    network = FunctionNetwork(function=function, **network_fields(keys, spec))
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    return paced(probed(name, network, spec, keys))


def paced(black_box: BlackBox, variant: FunctionNetwork | None = None) -> BlackBox:
    """With its fastest batch size. A `variant` gives the same scores, and takes over if it is clearly faster."""
    network = black_box.network
    if not isinstance(network, FunctionNetwork) or network.one_at_a_time or network.asked_batch_size:
        return black_box
    pace = fastest_pace(black_box)
    if variant:
        other = fastest_pace(replace(black_box, network=variant))
        if other.seconds_an_image < CLEARLY_FASTER * pace.seconds_an_image:
            network, pace = variant, other
    images = pace.call_values // (black_box.input.channels * prod(black_box.probe_size))
    reasons = black_box.reasons | {"batch": f"{images} images, which was the fastest"}
    return replace(black_box, network=replace(network, pace=pace), reasons=reasons)


def contract_in_python(keywords: Mapping[str, Any]) -> tuple[Contract, InputSpec]:
    keys, _ = read_keys(None, keywords)
    refuse_connection_keys(keys)
    if keys.channels is None:
        raise ModelError('channels: say what the model takes, as channels="gray", "rgb", "bgr" or a number of bands')
    keys = keys.model_copy(update={"layout": keys.layout or "nchw"})
    return keys, resolve_input(TensorInfo("batch", "float32", ()), keys)


def network_fields(keys: Contract, spec: InputSpec) -> dict[str, Any]:
    return {
        "device": open_device("cpu"),
        "workers": Workers(1, inline=True),
        "layout": spec.layout,
        "output_name": keys.output_name,
    }


def _as_array(returned: Any, output_name: str | None) -> Array:
    """A copy, since a model may write its next scores into the same array."""
    if isinstance(returned, Mapping):
        if (name := output_name or "logits") not in returned:
            raise ModelError(f"output_name: say which holds the class scores: {', '.join(map(str, returned))}")
        returned = returned[name]
    if isinstance(returned, tuple) and returned and np.ndim(returned[0]) > 1:
        raise ModelError(
            f"the model returned a tuple; wrap it in a function that returns the class scores alone; {IF_DETECTOR}"
        )
    try:
        return np.array(_off_device(returned))
    except (TypeError, ValueError) as failure:
        raise ModelError(f"the model returned a {type(returned).__name__} that is no table: {failure}") from None


def _by_name(returned: Any) -> Outputs:
    """A detector's array, tuple or dictionary of arrays, or as torchvision has it, a dictionary for each image."""
    if isinstance(returned, list) and returned and all(isinstance(each, Mapping) for each in returned):
        return {name: _stacked([np.asarray(_off_device(each[name])) for each in returned]) for name in returned[0]}
    if isinstance(returned, list) and all(np.ndim(each) == 2 for each in returned):
        returned = _stacked([np.asarray(_off_device(each)) for each in returned])
    if not isinstance(returned, Mapping):
        returned = dict(enumerate(returned if isinstance(returned, list | tuple) else [returned]))
    return {str(name): np.asarray(_off_device(each)) for name, each in returned.items() if hasattr(each, "shape")}


def _stacked(arrays: list[Array]) -> Array:
    """The shorter ones are filled up with zeros."""
    longest = max(map(len, arrays))
    return np.stack([np.pad(each, [(0, longest - len(each))] + [(0, 0)] * (each.ndim - 1)) for each in arrays])


def _off_device(scores: Any) -> Any:
    if isinstance(scores, list | tuple):
        return [_off_device(row) for row in scores]
    if not hasattr(scores, "detach"):
        return scores
    tensor = scores.detach().cpu()
    return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
