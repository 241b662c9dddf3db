"""Spreads an audit over processes. With a quick model, half of the work is Python's, which threads can't share."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from masklight.auditing.examine import Examiner
from masklight.auditing.sources import AuditError
from masklight.core.blas import one_blas_thread

Ask = Callable[..., Any]  # takes a method of `Examiner` and its arguments, and returns its result

_examiner: Examiner  # in a child


def useful_processes(examiner: Examiner, most: int) -> int:
    """Only Linux forks safely, and only a graph on the CPU survives it."""
    network = examiner.scorer.black_box.network
    can_fork = sys.platform == "linux" and network.shares_workers and network.device.name == "cpu"
    return min(most, network.workers.count) if can_fork else 1


@contextlib.contextmanager
def asking(examiner: Examiner, processes: int) -> Iterator[Ask]:
    """The children share the loaded weights, and the cores are divided among them."""
    if processes == 1:
        yield lambda method, *arguments: method(examiner, *arguments)
        return
    lifeline = os.pipe()
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _start, (examiner, processes, *lifeline))
    try:
        with one_blas_thread():  # which the children keep
            pool.submit(int).result()  # forks them all, before this process starts threads of its own
        yield lambda *task: pool.submit(_answer, *task).result()
    except BrokenProcessPool:
        raise AuditError(
            "one of the audit's processes was killed, perhaps for lack of memory; "
            "run it again to resume, with --concurrency 2 to keep to one process"
        ) from None
    finally:
        for end in lifeline:
            os.close(end)
        pool.shutdown(cancel_futures=True)


def _start(examiner: Examiner, processes: int, reading: int, writing: int) -> None:
    global _examiner
    _examiner = examiner
    examiner.scorer.black_box.network.workers.share_among(processes, may_be_inline=True)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    os.close(writing)
    threading.Thread(target=_end_with_parent, args=[reading], daemon=True).start()


def _end_with_parent(reading: int) -> None:
    """The read returns when the parent closes its end, or is killed."""
    os.read(reading, 1)
    os._exit(0)


def _answer(method: Callable[..., Any], *arguments: Any) -> Any:
    return method(_examiner, *arguments)
