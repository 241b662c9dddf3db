"""An onnxruntime session with one input."""

from dataclasses import dataclass

import numpy as np
import onnxruntime as ort

from masklight.backends.detectors.layouts import Outputs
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
        if not self.decoder:
            return self._outputs(batch, [self.output_name])[self.output_name]
        return self.decoder.tables(
            self.named_outputs(batch), batch.shape if isinstance(batch, np.ndarray) else tuple(batch.shape())
        )

    def named_outputs(self, batch: ort.OrtValue | Array) -> Outputs:
        return self._outputs(batch, [output.name for output in self.sessions.own.get_outputs()])

    def _outputs(self, batch: ort.OrtValue | Array, names: list[str]) -> Outputs:
        session = self.sessions.own
        binding = session.io_binding()
        try:
            value = self.device.upload(batch) if isinstance(batch, np.ndarray) else batch
            binding.bind_ortvalue_input(self.input_name, value)
            for name in names:
                binding.bind_output(name)
            session.run_with_iobinding(binding, current_call().run_options)
        except Exception as failure:  # onnxruntime's errors share no narrower base
            raise run_failure(failure) from failure
        return dict(zip(names, binding.copy_outputs_to_cpu(), strict=True))

    def run_rendered(self, batch: ort.OrtValue) -> Array:
        return self.run(batch)  # it stays on the device
