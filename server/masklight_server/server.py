"""A running server: the service with health and reflection, its metrics and probes, and its upkeep."""

import functools
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from masklight import DeviceError, Limits, MasklightError
from masklight.devices.device import Device
from masklight_client.wire import SERVICE
from masklight_server.admission import Admission
from masklight_server.callers import Callers
from masklight_server.credentials import Credentials
from masklight_server.edge import Edge
from masklight_server.folder import ModelFolder
from masklight_server.loading import load_to_serve
from masklight_server.memory import Memory
from masklight_server.metrics import Metrics
from masklight_server.probes import serve_http
from masklight_server.settings import Settings
from masklight_server.side_services import THREADS, SideServices
from masklight_server.store import Store
from masklight_server.tls import check_exposure
from masklight_server.tokens import TokenCheck
from masklight_server.uploads import UploadWatch

log = logging.getLogger(__name__)

SPARE_THREADS = 16  # beyond the admitted calls', for refusals
DEVICE_FAILURES = 3  # in a row
MEMORY_WATCH_SECONDS = 0.02
UNWINDING_SECONDS = 2  # for cancelled calls to end


class Server:
    """Serves the store's models from the moment it is made or, given a folder, once it has loaded that."""

    def __init__(self, models: Store | Path, device: Device, limits: Limits, settings: Settings) -> None:
        check_exposure(settings)
        self._device = device
        self._settings = settings
        self._store = models if isinstance(models, Store) else Store()
        self._ready = False
        self._stopped = threading.Event()
        self._credentials = Credentials(settings)

        workers = device.workers.count
        self._memory, self._callers = Memory(settings.max_memory, workers, settings.most_memory), Callers()
        self._admission = Admission(settings, workers, self._memory, self._callers)
        # Room for an image, a map and a region, unless gRPC's own copies of that would be too much.
        self._largest_message = min(3 * limits.bytes + 2**20, self._memory.limit // 8, 2**31 - 1)
        metrics = Metrics(self._store, self._admission, self._memory, device)
        self._health = health.HealthServicer()
        self._server = self._grpc_server(Edge(self._store, self._admission, self._callers, metrics, workers))

        self.registry, probes = metrics.registry, {"/healthz": self.is_alive, "/readyz": self.is_ready}
        self._http = (
            None if settings.metrics_port is None else serve_http(settings, self.registry, probes, self._credentials)
        )
        self.metrics_url = self._http and self._http.metrics_url
        self._folder = self._load_folder(models, limits, metrics) if isinstance(models, Path) else None

        # Only now, so that a caller is refused and tries another replica, rather than waits for this one's models.
        self._memory.note_idle()
        self._refresh_credentials()
        self.address = settings.address(self._listen())
        self._server.start()
        threading.Thread(target=self._watch_memory, daemon=True).start()
        if not self._store.models:
            log.warning("not ready: the folder has no model that loads; it is watched for one")

    def keep_up(self, stopping: threading.Event, seconds: float) -> None:
        """Follow the files until `stopping` is set. Raises if the device fails for good, which only a restart cures."""
        failures: list[DeviceError] = []

        def follow_models() -> None:
            while len(failures) < DEVICE_FAILURES and not stopping.wait(seconds):
                if self._folder:
                    self._folder.refresh()
                try:
                    self._device.check()
                    failures.clear()
                except DeviceError as failure:
                    log.error("%s", failure)
                    failures.append(failure)

        # On a thread of their own, because models and devices can hang, and credentials and signals must not wait.
        threading.Thread(target=follow_models, daemon=True).start()
        while not stopping.wait(seconds):
            self._refresh_credentials()
            if len(failures) == DEVICE_FAILURES:
                raise failures[-1]

    def stop(self, grace: float = 0) -> None:
        """Fail readiness, give running calls `grace` seconds, then cancel them."""
        self._health.enter_graceful_shutdown()
        self._ready = False
        self._server.stop(grace).wait()
        self._admission.wait_until_idle(UNWINDING_SECONDS)
        self._stopped.set()
        if self._http:
            self._http.shutdown()
            self._http.server_close()

    def is_alive(self) -> bool:
        """A batch that outlasts its timeout is stopped between operators. One that goes on needs a restart."""
        return self._device.workers.longest_running < 2 * self._settings.max_batch_seconds

    def is_ready(self) -> bool:
        return self._ready

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _grpc_server(self, edge: Edge) -> grpc.Server:
        interceptors: list[grpc.ServerInterceptor] = [SideServices(self._callers)]
        if tokens := self._credentials.tokens:
            interceptors.insert(0, TokenCheck(tokens, edge.count_unauthenticated))
        threads = ThreadPoolExecutor(self._settings.max_calls + SPARE_THREADS)
        server = grpc.server(threads, [edge.handlers()], interceptors, _options(self._largest_message, self._settings))
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        reflection.enable_server_reflection([SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
        return server

    def _load_folder(self, path: Path, limits: Limits, metrics: Metrics) -> ModelFolder:
        load = functools.partial(
            load_to_serve,
            device=self._device.name,
            limits=limits,
            memory=self._memory,
            batch_timeout=self._settings.max_batch_seconds,
        )
        folder = ModelFolder(path, self._store, load, lambda *labels: metrics.loads.labels(*labels).inc())
        folder.load_all()
        return folder

    def _listen(self) -> int:
        address = self._settings.address(self._settings.port)
        try:
            if certificates := self._credentials.certificates:
                return self._server.add_secure_port(address, certificates.credentials())
            return self._server.add_insecure_port(address)
        except RuntimeError:
            raise MasklightError(f"can't listen on {address}; if it is in use, change --port") from None

    def _watch_memory(self) -> None:
        uploads = UploadWatch(self._callers, self._memory, self._largest_message, self._settings.max_queued_bytes)
        while not self._stopped.wait(MEMORY_WATCH_SECONDS):
            uploads.check()
            self._callers.free_side_services(THREADS)
            if not self._admission.calls:
                self._memory.note_idle()

    def _refresh_credentials(self) -> None:
        self._credentials.refresh()
        self._ready = bool(self._store.models) and self._credentials.usable
        reply = health_pb2.HealthCheckResponse
        for service in ("", SERVICE.full_name):
            self._health.set(service, reply.SERVING if self._ready else reply.NOT_SERVING)


def _options(largest_message: int, settings: Settings) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", int(settings.processes > 1)),  # or two servers would share a port in silence
        ("grpc.max_receive_message_length", largest_message),
        # Only a reconnection finds new replicas, or checks a certificate again. Running calls go on.
        ("grpc.max_connection_age_ms", round(1000 * settings.connection_age_seconds)),
        ("grpc.keepalive_time_ms", 60_000),  # frees the tickets of callers that have vanished
        ("grpc.http2.min_ping_interval_without_data_ms", 10_000),  # lets clients ping during a long, quiet call
        ("grpc.http2.max_pings_without_data", 0),
    ]
