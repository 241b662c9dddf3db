"""The part of a model that runs: a batch in, its outputs out, and the batch sizes that it allows."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import onnxruntime as ort

from masklight.backends.detectors.decoder import Decoder
from masklight.backends.detectors.layouts import Outputs
from masklight.core.arrays import Array, Integers
from masklight.core.errors import ModelError
from masklight.core.workers import Workers
from masklight.devices.device import Device


@dataclass
class BatchLimit:
    """The most input values in a batch. It falls when a batch runs out of memory."""

    values: int = 2**62


@dataclass(frozen=True, kw_only=True)
class Network(ABC):
    device: Device  # renders the masked images
    workers: Workers  # each renders a batch and runs it
    fixed_batch: int | None = None
    one_at_a_time: bool = False  # where a row's result depends on its neighbours
    asked_batch_size: int | None = None
    limit: BatchLimit = field(default_factory=BatchLimit)
    decoder: Decoder | None = None  # a detector's

    @abstractmethod
    def run(self, batch: Array) -> Array:
        """The scores or a detector's proposals, with the images along the first axis."""

    def named_outputs(self, batch: Array) -> Outputs:
        """All that the model returns, from which a detector's proposals are decoded."""
        raise ModelError("detector: this kind of model can't be one")

    def run_rendered(self, batch: ort.OrtValue) -> Array:
        return self.run(batch.numpy())  # a view, which keeps the memory for as long as the model keeps it

    def running(self) -> contextlib.AbstractContextManager[None]:
        """What surrounds a series of batches."""
        return contextlib.nullcontext()

    def has_changed(self) -> bool:
        """Whether this is no longer the model that was loaded."""
        return False

    @property
    def place(self) -> str:
        """Where the model runs, as results state it."""
        return self.device.name

    @property
    def shares_workers(self) -> bool:
        """Whether it runs on the device's workers, which every such model takes turns on."""
        return self.workers is self.device.workers

    def usual_batch_size(self, values_an_image: int) -> int:
        """Twice the device's where no other call waits behind it, which halves the work between batches."""
        return self.device.batch_size(values_an_image) * (2 if self.shares_workers and self.workers.inline else 1)

    def batch_size(self, values_an_image: int, bytes_an_image: int) -> int:
        fitting = self.device.batch_memory // bytes_an_image
        size = self.asked_batch_size or min(self.usual_batch_size(values_an_image), fitting)
        return max(1, min(size, self.limit.values // values_an_image))

    def runs(self, rows: Integers, batch_size: int) -> Iterator[tuple[Integers, int]]:
        """Split rows into runs: each one's rows, repeated up to a size that the model takes, and how many are real."""
        step = 1 if self.one_at_a_time else self.fixed_batch or batch_size
        for start in range(0, len(rows), step):
            real = rows[start : start + step]
            size = self.fixed_batch or self.device.padded_size(len(real), batch_size)
            yield (real if size == len(real) else np.resize(real, size)), len(real)
