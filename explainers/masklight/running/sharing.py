"""Runs the small batches of several calls as one, where the workers are all busy and the model takes larger ones."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime as ort

from masklight.backends.network import Network
from masklight.core.arrays import Floats, Integers
from masklight.core.call import Call
from masklight.core.workers import Shareable
from masklight.devices.device import GRAPH_HEADER, Device, Sessions
from masklight.perturbations.renderer import Renderer


@dataclass(frozen=True)
class Part:
    call: Call
    renderer: Renderer
    rows: Integers
    read: Callable[[Floats], Floats]


def shareable(network: Network, part: Part, shape: tuple[int, ...], room: int) -> Shareable | None:
    """`shape` is an image's, and `room` the most images in a batch."""
    if network.fixed_batch or network.one_at_a_time or len(part.rows) >= room:
        return None
    return Shareable((id(network), shape), len(part.rows), room, part, functools.partial(_run_together, network, room))


def _run_together(network: Network, room: int, parts: Sequence[Part]) -> list[tuple[Floats, int]]:
    """Each part's scores and forwards. The last brings the padding."""
    sizes = [len(part.rows) for part in parts]
    sizes[-1] += network.device.padded_size(sum(sizes), room) - sum(sizes)
    with parts[0].call.active():
        rendered = [part.renderer.render(np.resize(part.rows, size)) for part, size in zip(parts, sizes, strict=True)]
        outputs = network.run_rendered(_joined(network.device, rendered)).reshape(sum(sizes), -1)
    pieces = zip(parts, np.split(outputs, np.cumsum(sizes)[:-1]), strict=True)
    return [(part.read(own[: len(part.rows)]), len(own)) for part, own in pieces]


def _joined(device: Device, batches: Sequence[ort.OrtValue]) -> ort.OrtValue:
    """On the device."""
    session = _joining(device, len(batches), batches[0].element_type()).own
    binding = session.io_binding()
    for number, batch in enumerate(batches):
        binding.bind_ortvalue_input(f"part{number}", batch)
    binding.bind_output("batch", *device.own_memory)
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0]


@functools.cache
def _joining(device: Device, count: int, element: int) -> Sessions:
    kind, names = onnx.TensorProto.DataType.Name(element).lower(), [f"part{number}" for number in range(count)]
    signature = f"({', '.join(f'{kind}[] {name}' for name in names)}) => ({kind}[] batch)"
    graph = f"{GRAPH_HEADER} join {signature} {{ batch = Concat<axis = 0>({', '.join(names)}) }}"
    return device.open_sessions(onnx.parser.parse_model(graph), arena=True)
