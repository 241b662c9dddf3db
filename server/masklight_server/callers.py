"""The calls that are waiting for their callers to send or to read, and so may be hung up on."""

import contextlib
import time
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


class Callers:
    def __init__(self) -> None:
        self._waits: dict[Hashable, _Wait] = {}  # oldest first

    @contextlib.contextmanager
    def waiting(self, call: Hashable, context: grpc.ServicerContext, *, receiving: bool) -> Iterator[None]:
        self._waits[call] = _Wait(context, receiving, time.monotonic())
        try:
            yield
        finally:
            self._waits.pop(call, None)

    def stalled(self) -> list[Hashable]:
        """The longest stalled first."""
        return list(self._waiting_for(STALLED_SECONDS))

    def large_uploads(self) -> dict[Hashable, float]:
        """When each began, the oldest first."""
        return {call: wait.since for call, wait in self._waiting_for(LARGE_UPLOAD_SECONDS).items() if wait.receiving}

    def hang_up(self, call: Hashable) -> None:
        if wait := self._waits.pop(call, None):
            wait.context.cancel()

    def _waiting_for(self, seconds: float) -> dict[Hashable, _Wait]:
        return {call: wait for call, wait in self._waits.copy().items() if time.monotonic() - wait.since > seconds}
