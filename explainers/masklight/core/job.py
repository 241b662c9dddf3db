"""The handle with which a caller follows its calls, or stops them."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence

from masklight.core.workers import Account


class Job:
    """Pass one to a call to follow it, or to stop it from another thread. It may serve several calls.

    `progress` gets the images scored and the images planned so far.
    """

    batch_timeout = math.inf  # seconds, after which the model counts as hung

    def __init__(self, progress: Callable[[int, int], None] | None = None, timeout: float | None = None) -> None:
        self.forwards = 0
        self.done = 0
        self.planned = 0
        self.forward_seconds = 0.0  # spent waiting for the workers
        self.account = Account()
        self.deadline = math.inf if timeout is None else time.perf_counter() + timeout
        self.cancelled = False
        self._progress = progress

    def cancel(self) -> None:
        self.cancelled = True

    def plan(self, images: int) -> None:
        self.planned = max(self.planned, self.done + images)

    def advance(self, images: int, forwards: int) -> None:
        self.done += images
        self.forwards += forwards
        if self._progress:
            self._progress(self.done, self.planned)

    def expect(self, forwards: int, worker_seconds: float) -> None:
        """A call says about how much work it brings, before any of it. A server's job refuses what is too much."""

    def reserving(self, size: int, batches: Sequence[int] = ()) -> contextlib.AbstractContextManager[None]:
        """A call enters this before it allocates `size` bytes, and runs batches of these sizes in bytes.

        A server's job overrides it, to refuse what doesn't fit in memory.
        """
        return contextlib.nullcontext()
