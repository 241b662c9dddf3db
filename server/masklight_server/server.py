"""A running server: the service with health and reflection, and the metrics endpoint."""

from concurrent.futures import ThreadPoolExecutor
from typing import Self
from wsgiref.simple_server import WSGIServer

import grpc
import prometheus_client
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from masklight import Limits, MasklightError
from masklight_client.wire import SERVICE
from masklight_server.edge import Edge
from masklight_server.metrics import Metrics
from masklight_server.store import Store

CALLS_AT_ONCE = 32  # their threads mostly wait for the device's workers


class Server:
    """Serves from the moment it is made. Port 0 takes any free port; `metrics_port=None` serves no metrics."""

    def __init__(
        self, store: Store, limits: Limits, host: str = "127.0.0.1", port: int = 0, metrics_port: int | None = None
    ) -> None:
        metrics = Metrics()
        options = [
            ("grpc.so_reuseport", 0),  # or two servers would share a port in silence
            ("grpc.max_receive_message_length", min(3 * limits.bytes + 2**20, 2**31 - 1)),  # image, map and region
        ]
        self._server = grpc.server(
            ThreadPoolExecutor(CALLS_AT_ONCE), [Edge(store, metrics).handlers()], options=options
        )
        self._health = health.HealthServicer()
        self._health.set(SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection(
            [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server
        )

        bracketed = f"[{host}]" if ":" in host else host
        try:
            self.address = f"{bracketed}:{self._server.add_insecure_port(f'{bracketed}:{port}')}"
        except RuntimeError:
            raise MasklightError(
                f"can't listen on {bracketed}:{port}; if it is in use, choose another --port"
            ) from None
        self._metrics_server: WSGIServer | None = None
        self.metrics_url: str | None = None
        if metrics_port is not None:
            try:
                self._metrics_server, _ = prometheus_client.start_http_server(metrics_port, host, metrics.registry)
            except OSError as failure:
                raise MasklightError(
                    f"can't serve metrics on {bracketed}:{metrics_port} ({failure.strerror}); change --metrics-port"
                ) from None
            self.metrics_url = f"http://{bracketed}:{self._metrics_server.server_port}/metrics"
        self._server.start()

    def stop(self, grace: float = 0) -> None:
        """Fail health checks, give running calls `grace` seconds, then cancel them."""
        self._health.enter_graceful_shutdown()
        self._server.stop(grace).wait()
        if self._metrics_server:
            self._metrics_server.shutdown()
            self._metrics_server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
