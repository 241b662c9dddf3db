"""One call's clock, and its turns on the workers.

Code deep in a call reaches it through `checkpoint` and `reserving`, rather than through an argument of every function.
"""

import contextlib
import functools
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import wait
from contextvars import ContextVar

import onnxruntime as ort

from masklight.core.errors import Cancelled, Hung
from masklight.core.job import Job
from masklight.core.workers import Shareable, Task, Workers

POLL_SECONDS = 0.05  # how often a call that waits for a batch checks whether it should stop

_active: ContextVar[Call | None] = ContextVar("call", default=None)


class Call:
    def __init__(self, model: str = "", job: Job | None = None, timeout: float | None = None) -> None:
        self.model = model
        self.job = job or Job()
        self.started = time.perf_counter()
        self.run_options = ort.RunOptions()
        # No graph is captured anyway. Left unset, its lookup raises and catches a slow C++ exception in every run.
        self.run_options.add_run_config_entry("gpu_graph_id", "-1")
        self._images = 0
        self.forward_seconds = 0.0
        self._deadline = min(self.job.deadline, math.inf if timeout is None else self.started + timeout)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def check(self) -> None:
        if time.perf_counter() > self._deadline:
            raise Cancelled("timeout: the job ran out of time; allow more, or ask for fewer masks")
        if self.job.cancelled or self.run_options.terminate:
            raise Cancelled("the job was cancelled")

    @property
    def seconds_a_forward(self) -> float:
        return self.forward_seconds / self._images

    def count(self, images: int, forwards: int, seconds: float) -> None:
        """`forwards` includes the padding of the batch."""
        self._images += images
        self.forward_seconds += seconds
        self.job.forward_seconds += seconds
        self.job.advance(images, forwards)

    def run[Result](self, workers: Workers, work: Callable[[], Result]) -> Result:
        (result,) = self.map(workers, lambda _: work(), [None])
        return result

    def map[Item, Result](
        self,
        workers: Workers,
        work: Callable[[Item], Result],
        items: Iterable[Item],
        sharing: Callable[[Item], Shareable | None] = lambda _: None,
    ) -> Iterator[Result]:
        """Yield `work(item)` in order. Only a few items are queued at once, so calls take turns on the workers."""

        def work_unless_stopped(item: Item) -> Result:
            self.check()
            with self.active():
                return work(item)

        queued: deque[Task[Result]] = deque()
        try:
            for item in items:
                queued.append(
                    workers.submit(
                        functools.partial(work_unless_stopped, item), self.job.account, self.model, sharing(item)
                    )
                )
                if len(queued) >= 2 * workers.count:
                    yield self._first_result(queued, workers)
            while queued:
                yield self._first_result(queued, workers)
        finally:
            if running := [task for task in queued if not (task.cancel() or task.done())]:
                self.run_options.terminate = True  # onnxruntime stops at its next operator
                wait(running)

    def _first_result[Result](self, queued: deque[Task[Result]], workers: Workers) -> Result:
        while not queued[0].finishes_within(POLL_SECONDS):
            self.check()
            if queued[0].seconds_running > self.job.batch_timeout:
                raise Hung(f"the model hung: one batch ran for over {self.job.batch_timeout:g} s")
            workers.bypass_slow_models()
        return queued.popleft().result()


def current_call() -> Call:
    return _active.get() or Call()


def checkpoint() -> None:
    """Raise `Cancelled` if the current call should stop. Every long loop calls this."""
    if call := _active.get():
        call.check()


def reserving(size: int, batches: Sequence[int] = ()) -> contextlib.AbstractContextManager[None]:
    """Wrap code that allocates up to `size` bytes in this, so that a server can refuse it first."""
    checkpoint()
    call = _active.get()
    return call.job.reserving(size, batches) if call else contextlib.nullcontext()
