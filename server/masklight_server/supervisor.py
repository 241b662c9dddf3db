"""Several servers behind one port, each a process of its own, for machines on which Python's lock would bind one.

The kernel deals the connections out. This process only watches them, and answers the probes and scrapes for all.
"""

import contextlib
import multiprocessing
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.registry import Collector

from masklight import MasklightError
from masklight_server.credentials import Credentials
from masklight_server.probes import serve_http
from masklight_server.process_memory import container_limit
from masklight_server.server import Server
from masklight_server.settings import Settings
from masklight_server.tls import check_exposure

ANSWER_SECONDS = 5  # after which a process counts as neither alive nor ready


@dataclass(frozen=True)
class Report:
    alive: bool
    ready: bool
    metrics: list[Metric]


def report_to(supervisor: Connection, server: Server) -> None:
    """For a thread of each child. The first message says that it is up."""
    with contextlib.suppress(EOFError, OSError):
        supervisor.send(None)
        while True:
            with_metrics = supervisor.recv()
            supervisor.send(
                Report(server.is_alive(), server.is_ready(), list(server.registry.collect()) * with_metrics)
            )


def end_with_supervisor() -> None:
    """For another thread, which also runs while the models load."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


class _Child:
    def __init__(self, serve: Callable[[Settings, Connection], None], settings: Settings) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA doesn't survive a fork
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(settings, theirs), daemon=True)
        self.process.start()
        theirs.close()
        self._lock, self._is_up, self._unanswered = threading.Lock(), False, 0

    def wait_until_up(self) -> None:
        self.pipe.recv()
        self._is_up = True

    def report(self, *, with_metrics: bool = False) -> Report:
        """While it loads its models it is alive, but not ready."""
        if not self._is_up:
            return Report(self.process.is_alive(), False, [])
        with self._lock, contextlib.suppress(EOFError, OSError):
            self.pipe.send(with_metrics)
            self._unanswered += 1
            while self.pipe.poll(ANSWER_SECONDS):
                report: Report = self.pipe.recv()
                self._unanswered -= 1
                if not self._unanswered:  # any before it came too late for their own questions
                    return report
        return Report(False, False, [])


class Supervisor(Collector):
    """`serve` runs a `Server` with the settings that it gets, and `report_to` beside it."""

    def __init__(self, serve: Callable[[Settings, Connection], None], settings: Settings) -> None:
        check_exposure(settings)
        self._credentials = Credentials(settings)
        self._holder = _hold_port(settings)
        port, count = self._holder.getsockname()[1], settings.processes
        self.address = settings.address(port)
        self._children: list[_Child] = []
        (registry := CollectorRegistry()).register(self)
        probes = {
            "/healthz": lambda: all(child.report().alive for child in self._children),
            "/readyz": lambda: bool(self._children) and all(child.report().ready for child in self._children),
        }
        self.metrics_url = serve_http(settings, registry, probes, self._credentials).metrics_url
        memory = settings.max_memory and settings.max_memory // count
        share = replace(
            settings, port=port, metrics_port=None, max_memory=memory, most_memory=container_limit() // count
        )
        self._children = [_Child(serve, share) for _ in range(count)]
        try:
            for child in self._children:
                child.wait_until_up()
        except EOFError:
            raise MasklightError("one of the processes couldn't start; the log above has the cause") from None

    def collect(self) -> Iterator[Metric]:
        """Each process's own, told apart by a label."""
        families: dict[str, Metric] = {}
        for number, child in enumerate(self._children):
            for own in child.report(with_metrics=True).metrics:
                family = families.setdefault(own.name, Metric(own.name, own.documentation, own.type))
                family.samples += [each._replace(labels=each.labels | {"process": str(number)}) for each in own.samples]
        yield from families.values()

    def keep_up(self, stopping: threading.Event, seconds: float) -> None:
        """Until `stopping` is set. Raises if a process ends, so that whatever runs the server restarts it whole."""
        while not stopping.wait(seconds):
            self._credentials.refresh()
            if wait([child.process.sentinel for child in self._children], 0) and not stopping.wait(0.1):
                raise MasklightError("one of the processes ended")

    def stop(self, grace: float = 0) -> None:
        """Each gives its calls the grace that it was started with."""
        for child in self._children:
            child.process.terminate()
        for child in self._children:
            child.process.join(grace + ANSWER_SECONDS)


def _hold_port(settings: Settings) -> socket.socket:
    """A socket that never listens. It is bound before it allows sharing, so that another server's port is refused."""
    if sys.platform != "linux":
        raise MasklightError("--processes needs Linux, where the kernel spreads a port's connections")
    try:
        family, kind, _, _, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
        holder = socket.socket(family, kind)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(address)
    except OSError:
        raise MasklightError(
            f"can't listen on {settings.address(settings.port)}; if it is in use, change --port"
        ) from None
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    return holder
