"""The Open Inference Protocol over HTTP: JSON, with the tensors in binary where the server has that extension."""

from typing import Any

import orjson
import urllib3

from masklight.backends.remote.protocol import (
    DATATYPES,
    DEFAULT_CONCURRENCY,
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

JSON_LENGTH = "Inference-Header-Content-Length"  # of a body that goes on with binary tensors
TRANSIENT = (408, 429, 502, 503, 504)


class HttpTransport(Transport):
    def __init__(self, url: str, keys: Contract) -> None:
        super().__init__(keys)
        self._url = url.rstrip("/").removesuffix("/infer")
        self._binary = False
        self._pool = urllib3.PoolManager(
            maxsize=keys.concurrency or DEFAULT_CONCURRENCY,
            timeout=self.timeout,
            retries=False,  # and so no redirects, which could take the images and the token elsewhere
            ca_certs=keys.ca,
            cert_file=keys.certificate,
            key_file=keys.key,
        )

    def metadata(self) -> Metadata:
        model = orjson.loads(self._request(self._url).data)
        extensions = self._optional(self._url.rpartition("/models/")[0]).get("extensions", [])
        self._binary = "binary_tensor_data" in extensions
        config = self._optional(f"{self._url}/config") if "model_configuration" in extensions else {}
        inputs, outputs = ([tensor_info(each) for each in model.get(side) or ()] for side in ("inputs", "outputs"))
        return Metadata(inputs, outputs, config.get("max_batch_size") or None)

    def infer(self, input_name: str, batch: Array, output_name: str | None) -> Answer:
        tensor: dict[str, Any] = {"name": input_name, "datatype": datatype_of(batch), "shape": batch.shape}
        request = {"inputs": [tensor]} | ({"outputs": [{"name": output_name}]} if output_name else {})
        if self._binary:
            tensor["parameters"] = {"binary_data_size": batch.nbytes}
            head = orjson.dumps(request | {"parameters": {"binary_data_output": True}})
            body = head + batch.tobytes()
            headers = {"content-type": "application/octet-stream", JSON_LENGTH: str(len(head))}
        else:
            tensor["data"] = batch.ravel()
            body = orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)
            headers = {"content-type": "application/json"}
        response = self._request(f"{self._url}/infer", body, headers)
        return _answer(response.data, int(response.headers.get(JSON_LENGTH, len(response.data))))

    def _optional(self, url: str) -> Any:
        """A gateway may pass on only the model's own paths."""
        try:
            return orjson.loads(self._request(url).data)
        except ModelError, ValueError:
            return {}

    def _request(
        self, url: str, body: bytes | None = None, headers: dict[str, str] | None = None
    ) -> urllib3.BaseHTTPResponse:
        headers = (headers or {}) | self.authorization()
        try:
            response = self._pool.request("POST" if body else "GET", url, body=body, headers=headers)
        except urllib3.exceptions.SSLError as failure:
            raise EndpointUnavailable(f"endpoint: TLS failed; check ca, certificate and key: {failure}") from None
        except urllib3.exceptions.HTTPError as failure:
            raise Transient(str(failure.__cause__ or failure)) from None
        if response.status == 200:
            return response
        said = f"HTTP {response.status}: {response.data[:300].decode(errors='replace')}"
        if response.status in TRANSIENT:
            raise Transient(said)
        if response.status in (401, 403):
            raise EndpointUnavailable(f"endpoint: it refused the credentials; check token_file ({said})")
        if response.status == 404 or response.status < 400 or not body:
            raise EndpointUnavailable(f"endpoint: it doesn't serve that model ({said})")
        raise ModelError(f"the endpoint's model failed on this input ({said})")


def _answer(body: bytes, json_length: int) -> Answer:
    answer, outputs, start = orjson.loads(body[:json_length]), {}, json_length
    for output in answer["outputs"]:
        size = (output.get("parameters") or {}).get("binary_data_size", 0)
        if output["datatype"] in DATATYPES:
            values = body[start : start + size] if size else output["data"]
            outputs[output["name"]] = decoded(output["datatype"], output["shape"], values)
        start += size
    return Answer(outputs, answer.get("model_version") or "")
