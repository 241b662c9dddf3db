"""Which calls get in. Bounds on their number, their bytes and their work keep the server useful under overload."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from masklight import Job, MasklightError
from masklight_server.settings import Settings

ALWAYS_ADMITTED = 4  # calls, however much work they bring
SHORTEST_DELAY, LONGEST_DELAY = 0.1, 10  # seconds


class Overloaded(MasklightError):
    def __init__(self, cause: str, retry_after: float) -> None:
        super().__init__(f"overloaded: {cause}; retry in {retry_after:.1f} s")
        self.retry_after = retry_after


@dataclass(eq=False)
class Ticket:
    job: Job
    bytes: int = 0
    seconds: float = 0  # of all the workers, as estimated on arrival
    forwards: int = 0

    def seconds_left(self, workers: int) -> float:
        """Once a call is under way, its own pace says more than the estimate."""
        job, used = self.job, self.job.account.seconds / workers
        if job.done < max(2, self.forwards / 50) or not self.forwards:
            return max(0, self.seconds - used)
        return max(0, max(self.forwards, job.planned) - job.done) * used / job.done


class Admission:
    def __init__(self, settings: Settings, workers: int) -> None:
        self._settings = settings
        self._workers = workers
        self._tickets: set[Ticket] = set()
        self._lock = threading.RLock()

    @property
    def calls(self) -> int:
        return len(self._tickets)

    @property
    def bytes(self) -> int:
        with self._lock:
            return sum(ticket.bytes for ticket in self._tickets)

    def seconds_left(self) -> list[float]:
        with self._lock:
            return [ticket.seconds_left(self._workers) for ticket in self._tickets]

    @contextlib.contextmanager
    def ticket(self, job: Job) -> Iterator[Ticket]:
        """Take one before the request is read, so that only so many are ever in memory."""
        with self._lock:
            if self.calls >= self._settings.max_calls:
                raise self._refusal(f"{self.calls} calls are running")
            self._tickets.add(ticket := Ticket(job))
        try:
            yield ticket
        finally:
            with self._lock:
                self._tickets.remove(ticket)

    def admit(self, ticket: Ticket, size: int, forwards: int, worker_seconds: float) -> None:
        seconds = worker_seconds / self._workers
        with self._lock:
            if self.bytes and self.bytes + size > self._settings.max_queued_bytes:
                raise self._refusal(f"requests of {self.bytes:,} bytes are in memory")
            # Calls take turns, so no other can delay this one by more than its own length.
            delays = [min(left, seconds) for left in self.seconds_left() if left]
            if len(delays) >= ALWAYS_ADMITTED and sum(delays) > self._settings.max_queued_seconds:
                raise self._refusal(f"this call would wait {sum(delays):.1f} s for others")
            ticket.bytes, ticket.forwards, ticket.seconds = size, forwards, seconds

    def _refusal(self, cause: str) -> Overloaded:
        left = [seconds for seconds in self.seconds_left() if seconds]
        until_one_ends = min(left, default=0) * len(left)
        return Overloaded(cause, min(max(until_one_ends, SHORTEST_DELAY), LONGEST_DELAY))
