"""Keeps NumPy's matrix threads from spinning against the workers."""

import contextlib
import functools
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_restore = contextlib.ExitStack()
_users = 0


@functools.cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting is the whole process's, so the last of overlapping calls gives it back to the host program."""
    global _users
    with _lock:
        _users += 1
        if _users == 1:
            _restore.enter_context(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _restore.close()
