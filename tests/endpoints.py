"""Inference servers: a real MLServer, and a stand-in for what only Triton does and for faults on demand."""

import contextlib
import json
import os
import shutil
import subprocess
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

from tests.helpers import free_port, program
from tests.processes import running, wait_until


@contextlib.contextmanager
def mlserver(folder, model, shape, delays):
    """Serves the ONNX file under each name in `delays`. Yields each protocol's endpoint, with {} for the name."""
    http, grpc = free_port(), free_port()
    settings = {"host": "127.0.0.1", "http_port": http, "grpc_port": grpc, "parallel_workers": 0, "debug": False}
    (folder / "settings.json").write_text(json.dumps(settings | {"metrics_endpoint": None}))
    for name, delay in delays.items():
        (folder / name).mkdir()
        shutil.copy(Path(__file__).with_name("mlserver_runtime.py"), folder / name)
        described = {
            "name": name,
            "implementation": "mlserver_runtime.Onnx",
            "inputs": [{"name": "image", "datatype": "FP32", "shape": [-1, *shape]}],
            "parameters": {"uri": str(model), "version": "1", "extra": {"delay": delay}},
        }
        (folder / name / "model-settings.json").write_text(json.dumps(described))
    endpoints = {"http": f"http://127.0.0.1:{http}/v2/models/{{}}", "grpc": f"grpc://127.0.0.1:{grpc}/{{}}"}

    def ready():
        assert process.poll() is None, (folder / "log").read_text()
        with contextlib.suppress(OSError):
            return all(urllib.request.urlopen(f"{endpoints['http'].format(name)}/ready").status for name in delays)

    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": ""}
    command = (program("mlserver"), "start", folder)
    with (
        (folder / "log").open("w") as log,
        running(*command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT) as process,
    ):
        wait_until(ready, 120)
        yield endpoints


class StandIn(ThreadingHTTPServer):
    """Speaks the protocol over HTTP with binary tensors and a model configuration, as Triton's manual gives them."""

    MOST_IMAGES = 7

    def __init__(self, function, shape, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.function, self.shape = function, shape
        self.version, self.token, self.failures, self.batches = "1", None, 0, []
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}/v2/models/atr"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        tensor = {"name": "image", "datatype": "FP32", "shape": [-1, *self.server.shape]}
        answers = {
            "/v2": {"extensions": ["binary_tensor_data", "model_configuration"]},
            "/v2/models/atr": {"name": "atr", "inputs": [tensor], "outputs": []},
            "/v2/models/atr/config": {"max_batch_size": StandIn.MOST_IMAGES},
        }
        if self._admitted():
            self._answer(200 if self.path in answers else 404, answers.get(self.path, {"error": "unknown model"}))

    def do_POST(self):
        body, length = (
            self.rfile.read(int(self.headers["Content-Length"])),
            self.headers["Inference-Header-Content-Length"],
        )
        if not self._admitted():
            return
        (tensor,) = json.loads(body[: int(length)])["inputs"]
        batch = np.frombuffer(body[int(length) :], np.float32).reshape(tensor["shape"])
        self.server.batches.append(len(batch))
        scores = self.server.function(batch).astype(np.float32)
        output = {"name": "y", "datatype": "FP32", "shape": scores.shape}
        output["parameters"] = {"binary_data_size": scores.nbytes}
        self._answer(200, {"model_version": self.server.version, "outputs": [output]}, scores.tobytes())

    def _admitted(self):
        if self.server.failures > 0:
            self.server.failures -= 1
            return self._answer(503, {"error": "busy"})
        if self.server.token and self.headers["Authorization"] != f"Bearer {self.server.token}":
            return self._answer(401, {"error": "no token"})
        return True

    def _answer(self, status, head, tensors=b""):
        text = json.dumps(head).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text) + len(tensors)))
        self.send_header("Inference-Header-Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text + tensors)

    def log_message(self, *arguments):
        pass
