"""The forward loop, which every method and metric shares."""

import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from masklight.arrays import Floats, Integers
from masklight.contract.inputs import InputSpec
from masklight.masks.base import Masks
from masklight.runtime.job import Job
from masklight.runtime.network import Network
from masklight.runtime.renderer import Renderer

Pass = tuple[Masks, Floats]  # masks, and the fill that shows where they hide the image


def forward_masked(
    job: Job,
    network: Network,
    spec: InputSpec,
    image: Floats,
    passes: Sequence[Pass],
    read: Callable[[Floats], Floats],
    skip: Sequence[int] = (),
) -> Floats:
    """One row for each mask of each pass: what `read` makes of the network's output for that masked image.

    `skip` says how many masks to leave out at the start of each pass.
    """
    device = network.device
    skip = skip or [0] * len(passes)
    images = sum(len(masks) for masks, _ in passes) - sum(skip)
    batch_size = device.shared_batch_size(images, device.batch_size(image.size))
    if network.fixed_batch and not network.one_at_a_time:
        batch_size = max(1, batch_size // network.fixed_batch) * network.fixed_batch

    def batches() -> Iterator[tuple[Renderer, Integers]]:
        for (masks, fill), first in zip(passes, skip, strict=True):
            renderer = Renderer(device, spec, masks, image, fill)
            for start in range(first, len(masks), batch_size):
                yield renderer, np.arange(start, min(start + batch_size, len(masks)))

    def forward(batch: tuple[Renderer, Integers]) -> tuple[Floats, int]:
        renderer, rows = batch
        outputs, forwards = [], 0
        for padded, real in network.runs(rows, batch_size):
            outputs.append(network.run(renderer.render(padded)).reshape(len(padded), -1)[:real])
            forwards += len(padded)
        return read(np.concatenate(outputs)), forwards

    job.plan(images)
    results, started = [], time.perf_counter()
    for result, forwards in job.map(device.workers, forward, batches()):
        results.append(result)
        job.advance(len(result), forwards)
    job.forward_seconds += time.perf_counter() - started
    return np.concatenate(results)
