"""The threads that run a device's batches, and the order in which calls get them."""

import heapq
import itertools
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

Result = TypeVar("Result")

LONGEST_HANDICAP = 0.5  # seconds


class _Seat(threading.local):
    card = 0


_seat = _Seat()


def own_card() -> int:
    """The GPU that this thread works on: a worker's own, and the first for any other thread."""
    return _seat.card


@dataclass
class Account:
    """The workers' time that one call has used."""

    seconds: float = 0.0


class Workers:
    """Batches run in order of arrival, each counted as late by the time that its call has used so far.

    So a small call overtakes large ones, large ones take turns, and the cap on the handicap lets none starve.
    """

    def __init__(self, count: int, cards: int = 1) -> None:
        self.count = count
        self._cards = cards
        self.busy_seconds = 0.0
        self._start()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start)  # threads don't survive a fork

    def _start(self) -> None:
        cards = itertools.cycle(range(self._cards))
        self._threads = ThreadPoolExecutor(self.count, "masklight-worker", lambda: setattr(_seat, "card", next(cards)))
        self._waiting: list[tuple[float, int, Callable[[], Any], Future[Any], Account]] = []
        self._arrivals = itertools.count()
        self._lock = threading.Lock()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def submit(self, work: Callable[[], Result], account: Account) -> Future[Result]:
        future: Future[Result] = Future()
        turn = time.monotonic() + min(account.seconds, LONGEST_HANDICAP)
        with self._lock:
            heapq.heappush(self._waiting, (turn, next(self._arrivals), work, future, account))
        self._threads.submit(self._run_next)
        return future

    def _run_next(self) -> None:
        with self._lock:
            _, _, work, future, account = heapq.heappop(self._waiting)
        if not future.set_running_or_notify_cancel():
            return
        started = time.perf_counter()
        try:
            future.set_result(work())
        except BaseException as failure:
            future.set_exception(failure)
        seconds = time.perf_counter() - started
        with self._lock:
            account.seconds += seconds
            self.busy_seconds += seconds
