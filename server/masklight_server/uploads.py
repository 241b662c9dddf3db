"""Watches the memory while requests arrive, since gRPC doesn't tell a message's size until it is whole."""

import time
from collections import deque

from masklight_server.callers import Callers
from masklight_server.memory import Memory
from masklight_server.process_memory import resident_bytes, return_freed_memory

READINGS = 100
WORTH_TRIMMING = 2**29  # bytes beyond the idle server's


class UploadWatch:
    def __init__(self, callers: Callers, memory: Memory, largest_message: int) -> None:
        self._callers = callers
        self._memory = memory
        self._largest_message = largest_message
        self._readings: deque[tuple[float, int]] = deque(maxlen=READINGS)  # of the time and the resident bytes
        self._before: int | None = None  # what was resident before the present uploads

    def check(self) -> None:
        """Call this often. It hangs up on large uploads if all that may have come with them wouldn't fit again."""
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
                self._before -= max(0, resident - (resident := resident_bytes()))
        # Each message is copied once for good, and once more for a moment.
        arrived = max(0, resident - self._before)
        if not self._memory.has_room(arrived + min(self._largest_message, arrived)):
            oldest, *others = uploads
            for upload in others or [oldest]:  # the oldest may yet fit alone
                self._callers.hang_up(upload)
            return_freed_memory()
