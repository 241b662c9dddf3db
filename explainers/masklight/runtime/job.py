"""One call's share of the workers: its order, progress and cancellation."""

import functools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import TypeVar

from masklight.errors import Cancelled
from masklight.runtime.workers import Account, Workers

Item = TypeVar("Item")
Result = TypeVar("Result")


class Job:
    """Pass one to a call to follow it, or to stop it from another thread.

    `progress` gets the images scored and the images planned so far.
    """

    def __init__(self, progress: Callable[[int, int], None] | None = None, timeout: float | None = None) -> None:
        self.forwards = 0
        self.done = 0
        self.planned = 0
        self.started = time.perf_counter()
        self.forward_seconds = 0.0  # spent waiting for the workers
        self.account = Account()
        self._progress = progress
        self._deadline = float("inf") if timeout is None else time.monotonic() + timeout
        self._cancelled = False

    def cancel(self) -> None:
        self._cancelled = True

    def check(self) -> None:
        if self._cancelled:
            raise Cancelled("the job was cancelled")
        if time.monotonic() > self._deadline:
            raise Cancelled("timeout: the job ran out of time; allow more, or ask for fewer masks")

    def plan(self, images: int) -> None:
        self.planned = max(self.planned, self.done + images)

    @property
    def seconds_a_forward(self) -> float:
        return self.forward_seconds / self.done

    def advance(self, images: int, forwards: int) -> None:
        self.done += images
        self.forwards += forwards
        if self._progress:
            self._progress(self.done, self.planned)

    def map(self, workers: Workers, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `work(item)` in order. Only a few items are queued at once, so jobs take turns on the workers."""

        def work_unless_stopped(item: Item) -> Result:
            self.check()
            return work(item)

        queued: deque[Future[Result]] = deque()
        try:
            for item in items:
                queued.append(workers.submit(functools.partial(work_unless_stopped, item), self.account))
                if len(queued) >= 2 * workers.count:
                    yield queued.popleft().result()
            while queued:
                yield queued.popleft().result()
        finally:
            for future in queued:
                future.cancel()
