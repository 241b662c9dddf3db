"""The threads that run a device's batches, and the order in which calls get them."""

import contextlib
import heapq
import itertools
import os
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

LONGEST_HANDICAP = 0.5  # seconds
SLOW_BATCH = 1.0  # seconds
MOST_SHARING = 12  # tasks in one batch


class _Seat(threading.local):
    card = 0


_seat = _Seat()


def own_card() -> int:
    """The GPU that this thread works on: a worker's own, and the first for any other thread."""
    return _seat.card


@dataclass
class Account:
    """The workers' time that one job has used."""

    seconds: float = 0.0


@dataclass(frozen=True)
class Shareable:
    """How a task may share a batch with others that have the same key."""

    key: Hashable
    size: int
    room: int  # for all the tasks' sizes
    part: Any
    run_together: Callable[[list[Any]], Sequence[Any]]  # from their parts to their results


class Task[Result](Future[Result]):
    def __init__(self, work: Callable[[], Result], account: Account, model: str, shareable: Shareable | None) -> None:
        super().__init__()
        self.work: Callable[[], Result] | None = work
        self.account = account
        self.model = model
        self.shareable = shareable
        self.started: float | None = None

    @property
    def seconds_running(self) -> float:
        return 0 if self.started is None else time.perf_counter() - self.started

    def cancel(self) -> bool:
        if cancelled := super().cancel():
            self.work = self.shareable = None  # frees its images, though the task stays in the queue
        return cancelled

    def finish(self) -> None:
        """Does its work, unless a shared batch has."""
        try:
            if self.work and not self.done():
                self.set_result(self.work())
        except BaseException as failure:
            self.set_exception(failure)
        self.work = self.shareable = None

    def finishes_within(self, seconds: float) -> bool:
        try:
            self.exception(seconds)
        except TimeoutError:
            return False
        return True


class Workers:
    """A priority queue. Priority is arrival time plus the worker time that the job has used, up to a cap.

    So a short call overtakes long ones, long ones take turns, and none starves.
    """

    def __init__(self, count: int, cards: int = 1, *, inline: bool = False) -> None:
        """`inline` runs each batch at once, in the thread that submits it."""
        self.count = count
        self.inline = inline
        self._cards = cards
        self.busy_seconds = 0.0
        self.start()
        _pools.add(self)

    def start(self) -> None:
        cards = itertools.cycle(range(self._cards))
        self._threads = ThreadPoolExecutor(self.count, "masklight-worker", lambda: setattr(_seat, "card", next(cards)))
        self._spare_thread = ThreadPoolExecutor(1, "masklight-spare")
        self._waiting: list[tuple[float, int, Task[Any]]] = []
        self._running: set[Task[Any]] = set()
        self._arrivals = itertools.count()
        self._lock = threading.RLock()

    def share_among(self, processes: int, *, may_be_inline: bool = False) -> None:
        """For a new child process, which has only its share of the cores."""
        self.count = -(-self.count // processes)
        self.inline = may_be_inline and self.count == 1
        self.start()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def longest_running(self) -> float:
        """The age in seconds of the oldest batch that is running."""
        with self._lock:
            return max((task.seconds_running for task in self._running), default=0)

    def submit[Result](
        self, work: Callable[[], Result], account: Account, model: str = "", shareable: Shareable | None = None
    ) -> Task[Result]:
        task = Task(work, account, model, shareable)
        if self.inline:
            self._run(task)
            return task
        turn = time.monotonic() + min(account.seconds, LONGEST_HANDICAP)
        with self._lock:
            heapq.heappush(self._waiting, (turn, next(self._arrivals), task))
        self._threads.submit(self._run_next)
        return task

    def bypass_slow_models(self) -> None:
        """While slow or hung batches hold every worker, a spare thread runs those of the other models."""
        if self._entries_held_up():
            self._spare_thread.submit(self._run_held_up)

    def _entries_held_up(self) -> list[tuple[float, int, Task[Any]]]:
        with self._lock:
            slow = [task.model for task in self._running if task.seconds_running > SLOW_BATCH]
            return [entry for entry in self._waiting if entry[2].model not in slow] if len(slow) >= self.count else []

    def _run_held_up(self) -> None:
        while True:
            with self._lock:
                if not (entries := self._entries_held_up()):
                    return
                self._waiting.remove(first := min(entries))
                heapq.heapify(self._waiting)
            self._run(first[2])

    def _run_next(self) -> None:
        with self._lock:
            if not self._waiting:  # the spare thread took it, or it shared a batch
                return
            _, _, task = heapq.heappop(self._waiting)
            fellows = self._take_fellows(task) if len(self._running) >= self.count - 1 else []
        self._run(task, *fellows)

    def _take_fellows(self, first: Task[Any]) -> list[Task[Any]]:
        """The waiting tasks that fit in its batch. None if all are its own call's, which other workers can spread."""
        if not (own := first.shareable):
            return []
        fellows: list[tuple[float, int, Task[Any]]] = []
        room = own.room - own.size
        for entry in sorted(self._waiting):
            other = entry[2].shareable
            if other and other.key == own.key and other.size <= room and len(fellows) < MOST_SHARING - 1:
                fellows.append(entry)
                room -= other.size
        if all(task.account is first.account for _, _, task in fellows):
            return []
        self._waiting = sorted(set(self._waiting) - set(fellows))
        return [task for _, _, task in fellows]

    def _run(self, *taken: Task[Any]) -> None:
        tasks, started = [task for task in taken if task.set_running_or_notify_cancel()], time.perf_counter()
        with self._lock:
            for task in tasks:
                task.started = started
            self._running.update(tasks[:1])
        if len(shared := [task.shareable for task in tasks if task.shareable]) > 1:
            with contextlib.suppress(Exception):  # then each runs alone, which shows whose failure it was
                for task, result in zip(tasks, shared[0].run_together([each.part for each in shared]), strict=True):
                    task.set_result(result)
        for task in tasks:
            task.finish()
        seconds = time.perf_counter() - started
        with self._lock:
            self._running.difference_update(tasks)
            for task in tasks:
                task.account.seconds += seconds / len(tasks)
            self.busy_seconds += seconds


def _restart_pools() -> None:
    for pool in _pools:
        pool.start()


_pools: WeakSet[Workers] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_pools)  # threads don't survive a fork
