"""An onnxruntime session with one input and one output."""

from dataclasses import dataclass

import numpy as np
import onnxruntime as ort

from masklight.backends.network import Network
from masklight.core.arrays import Array
from masklight.core.call import current_call
from masklight.devices.device import Sessions
from masklight.devices.failures import run_failure


@dataclass(frozen=True, kw_only=True)
class OnnxNetwork(Network):
    sessions: Sessions
    input_name: str
    output_name: str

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

    def run_rendered(self, batch: ort.OrtValue) -> Array:
        return self.run(batch)  # it stays on the device
