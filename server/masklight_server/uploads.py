"""Watches the memory while requests arrive, since gRPC doesn't tell a message's size until it is whole."""

import time
from collections import deque
from collections.abc import Hashable

from masklight_server.callers import Callers
from masklight_server.memory import Memory
from masklight_server.process_memory import resident_bytes, return_freed_memory

READINGS = 100
WORTH_TRIMMING = 2**29  # bytes beyond the idle server's
# Copying a huge message holds the GIL, so the watch is blind while others arrive. For a while after it has seen one,
# it therefore takes every upload to be of the largest size.
HUGE, WARY_SECONDS = 2**26, 10


class UploadWatch:
    def __init__(self, callers: Callers, memory: Memory, largest_message: int, most_queued: int) -> None:
        self._callers = callers
        self._memory = memory
        self._largest_message = largest_message
        self._most_queued = most_queued  # bytes of requests
        self._wary_until = 0.0
        self._readings: deque[tuple[float, int]] = deque(maxlen=READINGS)  # of the time and the resident bytes
        self._before: int | None = None  # what was resident before the present uploads

    def check(self) -> None:
        """Call this often. It hangs up on the large uploads that might not fit."""
        uploads, resident = self._callers.large_uploads(), resident_bytes()
        if not uploads:
            self._before = None
            self._readings.append((time.monotonic(), resident))
            return
        if self._before is None:
            earlier = [size for moment, size in self._readings if moment <= min(uploads.values())]
            self._before = earlier[-1] if earlier else self._memory.resting
            if resident > self._memory.resting + WORTH_TRIMMING:  # or messages could fill freed blocks unseen
                return_freed_memory()
                freed = max(0, resident - (resident := resident_bytes()))
                self._before = max(self._memory.resting, self._before - freed)
        self._before = min(self._before, resident)  # or uploads would take the place of ended calls unseen
        if surplus := self._surplus(list(uploads), resident - self._before):
            for upload in surplus:
                self._callers.hang_up(upload)
            return_freed_memory()

    def _surplus(self, uploads: list[Hashable], arrived: int) -> list[Hashable]:
        """Each message is copied once for good, and once more for a moment. The oldest may yet fit alone."""
        if arrived - self._memory.reserved > min(self._most_queued, HUGE * len(uploads)):
            self._wary_until = time.monotonic() + WARY_SECONDS
        if not self._memory.has_room(arrived + min(self._largest_message, arrived)):
            return uploads[1:] or uploads
        if time.monotonic() > self._wary_until:
            return []
        worst_cases = ((2 * count + 1) * self._largest_message for count in range(1, len(uploads) + 1))
        return uploads[max(1, sum(map(self._memory.has_room, worst_cases))) :]
