"""Finds a Python model's fastest batch size by timing it.

No rule would do: on a GPU larger is faster, while PyTorch on a CPU runs at half speed once a batch's memory is too
large for the allocator to keep.
"""

import statistics
import time
from dataclasses import replace

import numpy as np

from masklight.backends.black_box import BlackBox
from masklight.backends.network import LARGEST_BATCH
from masklight.backends.probing import probe_images
from masklight.core.call import checkpoint
from masklight.core.errors import ModelError

MOST_VALUES = 2**23
LONGEST_BATCH = 0.25  # seconds; a longer one gains little, and delays an interrupt
OWN_SECONDS = 4e-4  # about what a batch costs beside its images
WORTH_DOUBLING, GIVE_UP = 0.97, 1.25  # times the best time for an image


def with_fastest_batch(black_box: BlackBox) -> BlackBox:
    network, spec = black_box.network, black_box.input
    if network.one_at_a_time or network.asked_batch_size:
        return black_box
    image = probe_images(spec, black_box.probe_size)[:1]

    def seconds_for(size: int) -> float:
        checkpoint()
        batch = spec.arrange(np.repeat(image, size, axis=0))
        with network.running():
            started = time.perf_counter()
            network.run(batch)
            return time.perf_counter() - started

    size, best, best_pace = 2, 2, np.inf
    while size <= min(LARGEST_BATCH, MOST_VALUES // image.size):
        try:
            first = seconds_for(size)  # a model may compile or allocate for each new shape
            seconds = statistics.median(seconds_for(size) for _ in range(3 if first < LONGEST_BATCH else 1))
        except ModelError:  # too large for it
            break
        pace = (seconds + OWN_SECONDS) / size
        if pace < WORTH_DOUBLING * best_pace:
            best, best_pace = size, pace
        if pace > GIVE_UP * best_pace or 2 * seconds > LONGEST_BATCH:
            break
        size *= 2
    reasons = black_box.reasons | {"batch": f"{best} images, which was the fastest"}
    return replace(black_box, network=replace(network, fastest_batch_values=best * image.size), reasons=reasons)
