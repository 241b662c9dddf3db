"""A session with one input and one output, and the batch sizes that its graph and its device allow."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import onnxruntime as ort

from masklight.arrays import Array, Integers
from masklight.errors import ModelError
from masklight.runtime.call import current_call
from masklight.runtime.device import Device, Sessions

# onnxruntime has no exception class for it, so go by what its arena, CUDA, cuDNN, cuBLAS and C++ say.
OUT_OF_MEMORY = re.compile(r"Failed to allocate memory|Available memory of|out of memory|ALLOC\w*_FAILED|bad.alloc")


class OutOfMemory(ModelError):
    pass


@dataclass
class BatchLimit:
    """The most input values in a batch. It falls when a batch runs out of memory."""

    values: int = 2**62


@dataclass(frozen=True)
class Network:
    device: Device
    sessions: Sessions
    input_name: str
    output_name: str
    fixed_batch: int | None = None
    one_at_a_time: bool = False  # where a row's result depends on its neighbours
    asked_batch_size: int | None = None
    limit: BatchLimit = field(default_factory=BatchLimit)

    def batch_size(self, values_an_image: int, bytes_an_image: int) -> int:
        device = self.device
        size = self.asked_batch_size or min(device.batch_size(values_an_image), device.batch_memory // bytes_an_image)
        return max(1, min(size, self.limit.values // values_an_image))

    def runs(self, rows: Integers, batch_size: int) -> Iterator[tuple[Integers, int]]:
        """Split rows into runs: each one's rows, repeated up to a size that the graph takes, and how many are real."""
        step = 1 if self.one_at_a_time else self.fixed_batch or batch_size
        for start in range(0, len(rows), step):
            real = rows[start : start + step]
            size = self.fixed_batch or self.device.padded_size(len(real), batch_size)
            yield (real if size == len(real) else np.resize(real, size)), len(real)

    def run(self, batch: ort.OrtValue | Array) -> Array:
        session = self.sessions.own
        binding = session.io_binding()
        try:
            value = self.device.upload(batch) if isinstance(batch, np.ndarray) else batch
            binding.bind_ortvalue_input(self.input_name, value)
            binding.bind_output(self.output_name)
            session.run_with_iobinding(binding, current_call().run_options)
        except Exception as failure:  # onnxruntime's errors share no narrower base
            raise run_failure(failure) from failure
        output: Array = binding.copy_outputs_to_cpu()[0]
        return output


def run_failure(failure: Exception) -> ModelError:
    if OUT_OF_MEMORY.search(str(failure)):
        return OutOfMemory(f"the device ran out of memory: {runtime_reason(failure)}")
    return ModelError(f"the model failed on this input: {runtime_reason(failure)}")


def runtime_reason(failure: Exception) -> str:
    """onnxruntime's message without the source paths in it."""
    words = [word for word in str(failure).split() if not word.startswith("/") or "." not in word]
    return " ".join(words)[:600]
