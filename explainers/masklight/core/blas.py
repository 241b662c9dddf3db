"""Keeps NumPy's matrix threads from spinning against the workers."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator

from threadpoolctl import ThreadpoolController


class _Held(threading.local):
    count = 0


_held = _Held()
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
    _, per_thread = _libraries()
    with _counted(+1), per_thread.limit(limits=1) if per_thread.lib_controllers else contextlib.nullcontext():
        yield


def own_blas_threads() -> contextlib.AbstractContextManager[None]:
    """Lifts this thread's `one_blas_thread` for a while, for a model that computes with NumPy."""
    return _counted(-_held.count)


@contextlib.contextmanager
def _counted(change: int) -> Iterator[None]:
    _add_users(change)
    try:
        yield
    finally:
        _add_users(-change)


def _add_users(change: int) -> None:
    global _users
    shared, _ = _libraries()
    with _lock:
        before, _users = _users, _users + change
        _held.count += change
        if _users and not before:
            _in_new_thread(lambda: _restores.append(shared.limit(limits=1).restore_original_limits))
        elif before and not _users:
            _in_new_thread(_restores.pop())
