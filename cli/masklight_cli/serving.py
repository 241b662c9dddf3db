"""A server process's life, from its start to its exit. Heavy imports wait until signals are handled."""

import functools
import logging
import os
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from masklight_server.logs import log_as_json
from masklight_server.settings import Settings

if TYPE_CHECKING:
    from masklight import Limits
    from masklight_server.server import Server
    from masklight_server.supervisor import Supervisor

log = logging.getLogger(__name__)


def begin(log_level: str) -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC's core would write lines that aren't JSON
    _on_stop_signal(lambda: os._exit(0))  # until the server is up, there is nothing to drain
    log_as_json(log_level)


@dataclass(frozen=True)
class Life:
    models: Path
    device: str
    limits: Limits
    reload_seconds: float
    grace_seconds: float
    log_level: str

    def serve(self, settings: Settings) -> NoReturn:
        from masklight_server.supervisor import Supervisor

        server = self._start(settings) if settings.processes == 1 else Supervisor(self.serve_as_child, settings)
        self._run(
            server, functools.partial(log.info, "listening on %s, metrics at %s", server.address, server.metrics_url)
        )

    def serve_as_child(self, settings: Settings, supervisor: Connection) -> NoReturn:
        begin(self.log_level)
        from masklight import MasklightError
        from masklight.devices.device import open_device
        from masklight_server.supervisor import end_with_supervisor, report_to

        threading.Thread(target=end_with_supervisor, daemon=True).start()
        open_device("cpu").workers.share_among(settings.processes)
        try:
            server = self._start(settings)
        except MasklightError as failure:
            log.error("%s", failure)
            os._exit(1)
        self._run(server, threading.Thread(target=report_to, args=(supervisor, server), daemon=True).start)

    def _start(self, settings: Settings) -> Server:
        from masklight.devices.device import open_device
        from masklight_server.server import Server

        return Server(self.models, open_device(self.device), self.limits, settings)

    def _run(self, server: Server | Supervisor, announce: Callable[[], None]) -> NoReturn:
        """It ends with _exit, because an ordinary exit would wait for a model that hangs."""
        from masklight import DeviceError, MasklightError
        from masklight.core.blas import one_blas_thread

        stopping, code = threading.Event(), 0
        _on_stop_signal(stopping.set)
        announce()
        try:
            with one_blas_thread():  # once, which spares each call setting it
                server.keep_up(stopping, self.reload_seconds)
        except DeviceError:
            os._exit(1)
        except MasklightError as failure:
            log.error("%s", failure)
            code = 1
        log.info("draining")
        server.stop(self.grace_seconds)
        os._exit(code)


def _on_stop_signal(action: Callable[[], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: action())
