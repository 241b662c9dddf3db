"""How much memory this process has, and may have."""

import contextlib
import ctypes
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

_process = psutil.Process()


def resident_bytes() -> int:
    return _process.memory_info().rss


def return_freed_memory() -> None:
    """glibc keeps freed blocks for later, and a container's limit counts them."""
    with contextlib.suppress(OSError, AttributeError):  # other C libraries have no such call
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def container_limit(root: Path = Path("/")) -> int:
    """The lowest limit of the process's control groups, or else the machine's memory."""
    limits = [psutil.virtual_memory().total]
    for file in _limit_files(root):
        with contextlib.suppress(OSError, ValueError):  # no such group here, or "max"
            limits.append(int(file.read_text()))
    return min(limits)


def _limit_files(root: Path) -> Iterator[Path]:
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            folder, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
            own = PurePosixPath(group.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / folder / each / name for each in (own, *own.parents))
