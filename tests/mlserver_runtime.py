"""Runs an ONNX file inside MLServer, whose own environment imports this."""

import asyncio

import onnxruntime as ort
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Onnx(MLModel):
    async def load(self):
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = ort.InferenceSession(self.settings.parameters.uri, options)
        return True

    async def predict(self, request):
        await asyncio.sleep(self.settings.parameters.extra["delay"])  # as a distant network would add
        (scores,) = self._session.run(
            None, {self._session.get_inputs()[0].name: NumpyCodec.decode_input(request.inputs[0])}
        )
        outputs = [NumpyCodec.encode_output("scores", scores)]
        return InferenceResponse(model_name=self.name, model_version=self.version, outputs=outputs)
