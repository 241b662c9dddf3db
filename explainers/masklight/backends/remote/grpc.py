"""The Open Inference Protocol over gRPC, with the tensors as raw bytes."""

import itertools
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc

from masklight.backends.remote.messages import CLASSES
from masklight.backends.remote.protocol import (
    DATATYPES,
    Answer,
    Metadata,
    Transient,
    Transport,
    datatype_of,
    decoded,
    tensor_info,
)
from masklight.contract.keys import Contract
from masklight.core.arrays import Array
from masklight.core.errors import EndpointUnavailable, ModelError

Code = grpc.StatusCode
TRANSIENT = (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED, Code.RESOURCE_EXHAUSTED, Code.ABORTED, Code.CANCELLED)
CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", 2**28),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),  # by default it would wait minutes for an endpoint that is back
    ("grpc.enable_http_proxy", 0),  # images and tokens go where the contract says, and nowhere else
    ("grpc.use_local_subchannel_pool", 1),
]


class GrpcTransport(Transport):
    def __init__(self, url: str, keys: Contract, *, tls: bool) -> None:
        super().__init__(keys)
        address = urlsplit(url)
        name, _, version = address.path.strip("/").partition("/versions/")
        self._model = {"name": name, "version": version}
        if tls:
            files = (Path(file).read_bytes() if file else None for file in (keys.ca, keys.key, keys.certificate))
            self._channel = grpc.secure_channel(address.netloc, grpc.ssl_channel_credentials(*files), CHANNEL_OPTIONS)
        else:
            self._channel = grpc.insecure_channel(address.netloc, CHANNEL_OPTIONS)

    def metadata(self) -> Metadata:
        named = CLASSES["ModelName"](**self._model)
        model = self._call("ModelMetadata", named)
        try:
            most_images = self._call("ModelConfig", named).config.max_batch_size
        except ModelError:  # only Triton has this call
            most_images = 0
        inputs, outputs = (
            [tensor_info({"name": each.name, "datatype": each.datatype, "shape": each.shape}) for each in side]
            for side in (model.inputs, model.outputs)
        )
        return Metadata(inputs, outputs, most_images or None)

    def infer(self, input_name: str, batch: Array, output_name: str | None) -> Answer:
        request = CLASSES["ModelInferRequest"](
            **self._model,
            inputs=[{"name": input_name, "datatype": datatype_of(batch), "shape": batch.shape}],
            outputs=[{"name": output_name}] if output_name else [],
            raw_inputs=[batch.tobytes()],
        )
        response = self._call("ModelInfer", request)
        outputs = {
            each.name: decoded(
                each.datatype,
                each.shape,
                raw or [value for _, values in each.contents.ListFields() for value in values],
            )
            for each, raw in itertools.zip_longest(response.outputs, response.raw_outputs)
            if each.datatype in DATATYPES and (raw or each.datatype != "UINT8")
        }
        return Answer(outputs, response.version)

    def _call(self, rpc: str, request: Any) -> Any:
        send: Any = self._channel.unary_unary(f"/inference.GRPCInferenceService/{rpc}")
        try:
            answer = send(request.SerializeToString(), self.timeout, tuple(self.authorization().items()))
        except grpc.RpcError as failure:
            code, said = failure.code(), f"{failure.code().name}: {failure.details()!s:.300}"
            if code in TRANSIENT:
                raise Transient(said) from None
            if code in (Code.UNAUTHENTICATED, Code.PERMISSION_DENIED):
                raise EndpointUnavailable(f"endpoint: it refused the credentials; check token_file ({said})") from None
            if code == Code.NOT_FOUND or rpc != "ModelInfer":
                raise EndpointUnavailable(f"endpoint: it doesn't serve that model ({said})") from None
            raise ModelError(f"the endpoint's model failed on this input ({said})") from None
        return CLASSES[f"{rpc}Response"].FromString(answer)
