"""A running server: the service with health and reflection, its metrics and probes, and its upkeep."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from masklight import DeviceError, Limits, MasklightError
from masklight.runtime.device import Device
from masklight_client.wire import SERVICE
from masklight_server.admission import Admission
from masklight_server.edge import Edge
from masklight_server.folder import ModelFolder
from masklight_server.metrics import Metrics
from masklight_server.probes import serve_http
from masklight_server.settings import Settings
from masklight_server.store import Store
from masklight_server.tls import Certificates, check_exposure
from masklight_server.tokens import TokenCheck

log = logging.getLogger(__name__)

SPARE_THREADS = 16  # beyond the admitted calls', for health checks and refusals
DEVICE_FAILURES = 3  # in a row


class Server:
    """Serves the store's models from the moment it is made or, given a folder, once it has loaded that."""

    def __init__(self, models: Store | Path, device: Device, limits: Limits, settings: Settings) -> None:
        check_exposure(settings)
        self._device = device
        self._store = models if isinstance(models, Store) else Store()
        self._ready = False
        admission = Admission(settings, device.workers.count)
        metrics = Metrics(self._store, admission, device)
        edge = Edge(self._store, admission, metrics, device.workers.count)
        tokens = [TokenCheck(settings.token_file, edge.count_unauthenticated)] if settings.token_file else []
        certificates = [Certificates(settings)] if settings.tls_cert else []
        self._refreshes: list[Callable[[], None]] = [each.refresh for each in tokens]
        self._refreshes += [each.refresh for each in certificates]

        threads = ThreadPoolExecutor(settings.max_calls + SPARE_THREADS)
        self._server = grpc.server(threads, [edge.handlers()], [*tokens], _options(limits, settings))
        self._health = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        services = [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(services, self._server)

        self._http, self.metrics_url = None, None
        if settings.metrics_port is not None:
            try:
                self._http = serve_http(settings.host, settings.metrics_port, metrics.registry, lambda: self._ready)
            except OSError as failure:
                where = settings.address(settings.metrics_port)
                raise MasklightError(f"can't listen on {where} ({failure.strerror}); change --metrics-port") from None
            self.metrics_url = f"http://{settings.address(self._http.server_port)}/metrics"
        if isinstance(models, Path):
            folder = ModelFolder(
                models, self._store, device.name, limits, lambda *labels: metrics.loads.labels(*labels).inc()
            )
            folder.refresh(wait_for_copies=False)
            self._refreshes.append(folder.refresh)

        # Only now, so that a caller is refused and tries another replica, rather than waits for this one's models.
        self.address = settings.address(self._listen(settings, certificates))
        self._report_readiness()
        self._server.start()
        if not self._ready:
            log.warning("not ready: the folder has no model that loads; it is watched for one")

    def keep_up(self, stopping: threading.Event, seconds: float) -> None:
        """Follow the files until `stopping` is set. Raises if the device fails for good, which only a restart cures."""
        failures = 0
        while not stopping.wait(seconds):
            for refresh in self._refreshes:
                refresh()
            self._report_readiness()
            try:
                self._device.check()
                failures = 0
            except DeviceError as failure:
                log.error("%s", failure)
                if (failures := failures + 1) == DEVICE_FAILURES:
                    raise

    def stop(self, grace: float = 0) -> None:
        """Fail readiness, give running calls `grace` seconds, then cancel them."""
        self._ready = False
        self._health.enter_graceful_shutdown()
        self._server.stop(grace).wait()
        if self._http:
            self._http.shutdown()
            self._http.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _listen(self, settings: Settings, certificates: list[Certificates]) -> int:
        address = settings.address(settings.port)
        try:
            if certificates:
                return self._server.add_secure_port(address, certificates[0].credentials())
            return self._server.add_insecure_port(address)
        except RuntimeError:
            raise MasklightError(f"can't listen on {address}; if it is in use, change --port") from None

    def _report_readiness(self) -> None:
        self._ready = bool(self._store.models)
        reply = health_pb2.HealthCheckResponse
        for service in ("", SERVICE.full_name):
            self._health.set(service, reply.SERVING if self._ready else reply.NOT_SERVING)


def _options(limits: Limits, settings: Settings) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", 0),  # or two servers would share a port in silence
        ("grpc.max_receive_message_length", min(3 * limits.bytes + 2**20, 2**31 - 1)),  # image, map and region
        # Only a reconnection finds new replicas, or checks a certificate again. Running calls go on.
        ("grpc.max_connection_age_ms", round(1000 * settings.connection_age_seconds)),
        ("grpc.keepalive_time_ms", 60_000),  # frees the tickets of callers that have vanished
        ("grpc.http2.min_ping_interval_without_data_ms", 10_000),  # lets clients ping during a long, quiet call
        ("grpc.http2.max_pings_without_data", 0),
    ]
