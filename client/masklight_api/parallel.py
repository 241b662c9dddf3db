"""Many calls side by side."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def ordered_map[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], concurrency: int
) -> Iterator[Result]:
    """Unlike an executor's own `map`, it takes only a few items ahead of the results."""
    threads = ThreadPoolExecutor(concurrency)
    started: deque[Future[Result]] = deque()
    try:
        for item in items:
            started.append(threads.submit(work, item))
            if len(started) >= 4 * concurrency:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
