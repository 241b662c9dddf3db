"""The calls that are waiting for their callers to send or to read, and so may be hung up on."""

import contextlib
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import grpc

STALLED_SECONDS = 5.0
LARGE_UPLOAD_SECONDS = 0.05  # a request that arrives sooner is too small to matter


@dataclass(frozen=True)
class _Wait:
    context: grpc.ServicerContext
    receiving: bool
    since: float
    side_service: str | None


class Callers:
    def __init__(self) -> None:
        self._waits: dict[Hashable, _Wait] = {}  # oldest first

    @contextlib.contextmanager
    def waiting(
        self, call: Hashable, context: grpc.ServicerContext, *, receiving: bool, side_service: str | None = None
    ) -> Iterator[None]:
        self._waits[call] = _Wait(context, receiving, time.monotonic(), side_service)
        try:
            yield
        finally:
            self._waits.pop(call, None)

    def stalled(self) -> list[Hashable]:
        """The longest stalled first."""
        return list(self._waiting_for(STALLED_SECONDS))

    def large_uploads(self) -> dict[Hashable, float]:
        """When each began, the oldest first. A stalled call of a side service is an idle stream, not an upload."""
        idle = {call for call, wait in self._waiting_for(STALLED_SECONDS).items() if wait.side_service}
        waits = self._waiting_for(LARGE_UPLOAD_SECONDS)
        return {call: wait.since for call, wait in waits.items() if wait.receiving and call not in idle}

    def free_side_services(self, threads: int) -> None:
        """Hang up on the stalled calls of each side service whose threads are all waiting."""
        waiting = Counter(wait.side_service for wait in self._waits.copy().values())
        for call, wait in self._waiting_for(STALLED_SECONDS).items():
            if wait.side_service and waiting[wait.side_service] >= threads:
                self.hang_up(call)

    def hang_up(self, call: Hashable) -> None:
        if wait := self._waits.pop(call, None):
            wait.context.cancel()

    def _waiting_for(self, seconds: float) -> dict[Hashable, _Wait]:
        return {call: wait for call, wait in self._waits.copy().items() if time.monotonic() - wait.since > seconds}
