"""The forward loop, which every method and metric shares."""

import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from masklight.arrays import Floats, Integers
from masklight.contract.inputs import InputSpec
from masklight.masks.base import Masks
from masklight.runtime.call import Call, reserving
from masklight.runtime.network import Network, OutOfMemory
from masklight.runtime.renderer import Renderer, rendering_bytes

Pass = tuple[Masks, Floats]  # masks, and the fill that shows where they hide the image
Piece = tuple[Renderer, Integers]  # some rows of one pass


def forward_masked(
    call: Call,
    network: Network,
    spec: InputSpec,
    image: Floats,
    activation_bytes: int,
    passes: Sequence[Pass],
    read: Callable[[Floats], Floats],
    skip: Sequence[int] = (),
) -> Floats:
    """One row for each mask of each pass: what `read` makes of the network's output for that masked image.

    `activation_bytes` is what the network needs for one image. `skip` says how many masks to leave out at the start of
    each pass.
    """
    device = network.device
    skip = skip or [0] * len(passes)
    images = sum(len(masks) for masks, _ in passes) - sum(skip)
    bytes_an_image = activation_bytes + rendering_bytes(image) + max(masks.extra_bytes for masks, _ in passes)
    batch_size = device.shared_batch_size(images, network.batch_size(image.size, bytes_an_image))
    if network.fixed_batch and not network.one_at_a_time:
        batch_size = max(1, batch_size // network.fixed_batch) * network.fixed_batch

    def batches() -> Iterator[list[Piece]]:
        """A batch goes on into the next pass, unless that would make the graph pad more."""
        batch: list[Piece] = []
        room = batch_size
        for (masks, fill), start in zip(passes, skip, strict=True):
            renderer = Renderer(device, spec, masks, image, fill)
            while start < len(masks):
                rows = np.arange(start, min(start + room, len(masks)))
                batch.append((renderer, rows))
                start, room = start + len(rows), room - len(rows)
                if not room or network.fixed_batch:
                    yield batch
                    batch, room = [], batch_size
        if batch:
            yield batch

    def forward(batch: list[Piece]) -> tuple[Floats, int]:
        size = min(batch_size, network.batch_size(image.size, bytes_an_image))
        outputs, forwards = [], 0
        try:
            for renderer, rows in batch:
                for padded, real in network.runs(rows, size):
                    outputs.append(network.run(renderer.render(padded)).reshape(len(padded), -1)[:real])
                    forwards += len(padded)
        except OutOfMemory:
            if len(padded) == 1 or network.fixed_batch:
                raise
            network.limit.values = min(network.limit.values, len(padded) // 2 * image.size)
        else:
            return read(np.concatenate(outputs)), forwards
        return forward(batch)

    call.job.plan(images)
    results, started = [], time.perf_counter()
    renderers = min(len(passes), (2 * device.workers.count + 1) * batch_size)  # each has a copy of the image
    batch_bytes = max(batch_size, network.fixed_batch or 1) * bytes_an_image if device.name == "cpu" else 0
    with reserving(renderers * (image.nbytes + 8 * image[0].size), [batch_bytes] * device.workers.count):
        for result, forwards in call.map(device.workers, forward, batches()):
            results.append(result)
            now = time.perf_counter()
            call.count(len(result), forwards, now - started)
            started = now
    return np.concatenate(results)
