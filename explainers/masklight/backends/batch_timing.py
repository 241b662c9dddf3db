"""Finds a Python model's fastest batch size by timing it.

No rule would do: on a GPU larger is faster, while PyTorch on a CPU runs at half speed once a batch's memory is too
large for the allocator to keep.
"""

import statistics
import time
from dataclasses import dataclass

import numpy as np

from masklight.backends.black_box import BlackBox
from masklight.backends.probing import probe_images
from masklight.core.call import checkpoint
from masklight.core.errors import ModelError

MOST_IMAGES, MOST_VALUES = 512, 2**23
LONGEST_CALL = 0.25  # seconds; a longer one gains little, and delays an interrupt
WORTH_DOUBLING, GIVE_UP = 0.97, 1.5  # times the best time for an image
BATCH_SECONDS, BATCH_VALUES = 0.02, 2**21  # enough to hide what a batch costs beside its images
LARGEST_KEPT_BLOCK = 31 * 2**20  # bytes, just under glibc's cap on its mmap threshold


@dataclass(frozen=True)
class Pace:
    """Masks are rendered, and scores read, for several calls of the model at once."""

    call_values: int
    calls_a_batch: int
    seconds_an_image: float


def fastest_pace(black_box: BlackBox) -> Pace:
    network, spec = black_box.network, black_box.input
    image = probe_images(spec, black_box.probe_size)[:1]
    # Once it has freed a block, glibc keeps smaller ones for reuse, where it would fault their pages in at every layer.
    np.empty(LARGEST_KEPT_BLOCK, np.uint8)

    def seconds_for(size: int) -> float:
        checkpoint()
        batch = spec.arrange(np.repeat(image, size, axis=0))
        with network.running():
            started = time.perf_counter()
            network.run(batch)
            return time.perf_counter() - started

    size, best, best_seconds = 2, 2, np.inf
    while size <= min(MOST_IMAGES, MOST_VALUES // image.size):
        try:
            first = seconds_for(size)  # a model may compile or allocate for each new shape
            repeats = 1 if first > LONGEST_CALL else 3 if first > BATCH_SECONDS else 7
            seconds = statistics.median(seconds_for(size) for _ in range(repeats))
        except ModelError:  # too large for it
            break
        if seconds / size < WORTH_DOUBLING * best_seconds / best:
            best, best_seconds = size, seconds
        if seconds / size > GIVE_UP * best_seconds / best or 2 * seconds > LONGEST_CALL:
            break
        size *= 2
    calls = min(int(BATCH_SECONDS / best_seconds), BATCH_VALUES // (best * image.size), MOST_IMAGES // best)
    return Pace(best * image.size, max(1, calls), best_seconds / best)
