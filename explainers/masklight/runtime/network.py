"""A session with one input and one output, and the batch sizes that its graph allows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnxruntime as ort

from masklight.arrays import Array, Integers
from masklight.errors import ModelError
from masklight.runtime.device import Device, Sessions


@dataclass(frozen=True)
class Network:
    device: Device
    sessions: Sessions
    input_name: str
    output_name: str
    fixed_batch: int | None = None
    one_at_a_time: bool = False  # where a row's result depends on its neighbours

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
            if isinstance(batch, np.ndarray):
                binding.bind_cpu_input(self.input_name, np.ascontiguousarray(batch))
            else:
                binding.bind_ortvalue_input(self.input_name, batch)
            binding.bind_output(self.output_name)
            session.run_with_iobinding(binding)
        except Exception as failure:  # onnxruntime's errors share no narrower base
            raise ModelError(f"the model failed on this input: {runtime_reason(failure)}") from failure
        output: Array = binding.copy_outputs_to_cpu()[0]
        return output


def runtime_reason(failure: Exception) -> str:
    """onnxruntime's message without the source paths in it."""
    words = [word for word in str(failure).split() if not word.startswith("/") or "." not in word]
    return " ".join(words)[:600]
