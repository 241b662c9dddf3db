"""Keeps NumPy's matrix threads from spinning against the workers."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_restores: list[Callable[[], None]] = []
_users = 0


@functools.cache
def _libraries() -> tuple[ThreadpoolController, ThreadpoolController]:
    """The BLAS libraries whose thread count is the whole process's, and those that keep one for each thread."""
    blas = ThreadpoolController().select(user_api="blas")
    per_thread = blas.select(internal_api="mkl", threading_layer="openmp")
    shared = {each["filepath"] for each in blas.info()} - {each["filepath"] for each in per_thread.info()}
    return blas.select(filepath=list(shared)), per_thread


def _in_new_thread(work: Callable[[], None]) -> None:
    """threadpoolctl lets only the thread that set a limit change it again, until that thread has ended."""
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """The last of overlapping calls gives the host program its own setting back."""
    global _users
    shared, per_thread = _libraries()
    with _lock:
        if _users == 0:
            _in_new_thread(lambda: _restores.append(shared.limit(limits=1).restore_original_limits))
        _users += 1
    try:
        with per_thread.limit(limits=1) if per_thread.lib_controllers else contextlib.nullcontext():
            yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _in_new_thread(_restores.pop())
