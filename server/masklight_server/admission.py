"""Which calls get in. Bounds on their number, memory and work keep the server useful under overload."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence

from masklight import Job, LimitExceeded, MasklightError, Reason
from masklight_server.callers import Callers
from masklight_server.memory import MIB, Memory, NoMemory
from masklight_server.settings import Settings

ALWAYS_ADMITTED = 4  # calls, however much work they bring
SHORTEST_DELAY, LONGEST_DELAY = 0.1, 10  # seconds
DELAY_FOR_MEMORY = 1


class Overloaded(MasklightError):
    reason = Reason.OVERLOADED

    def __init__(self, cause: str, retry_after: float) -> None:
        super().__init__(f"overloaded: {cause}; retry in {retry_after:.1f} s")
        self.retry_after = retry_after


class Ticket(Job):
    """The job of a call on the server, with what it was expected to cost."""

    def __init__(self, admission: Admission, batch_timeout: float) -> None:
        super().__init__()
        self.batch_timeout = batch_timeout
        self.bytes = 0
        self.expected_seconds = 0.0  # of all the workers
        self.expected_forwards = 0
        self.remote_model: str | None = None
        self._admission = admission

    def expect(self, forwards: int, worker_seconds: float) -> None:
        self._admission.admit_work(self, forwards, worker_seconds)

    def reserving(self, size: int, batches: Sequence[int] = ()) -> contextlib.AbstractContextManager[None]:
        return self._admission.reserving(self, size, batches)

    def seconds_left(self, workers: int) -> float:
        """Once a call is under way, its own pace says more than the estimate."""
        used = self.account.seconds / workers
        if self.done < max(2, self.expected_forwards / 50) or not self.expected_forwards:
            return max(0, self.expected_seconds - used)
        return max(0, max(self.expected_forwards, self.planned) - self.done) * used / self.done


class Admission:
    def __init__(self, settings: Settings, workers: int, memory: Memory, callers: Callers) -> None:
        self._settings = settings
        self._workers = workers
        self._memory = memory
        self._callers = callers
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
        """Of the calls that are making progress."""
        with self._lock:
            return [ticket.seconds_left(self._workers) for ticket in self._tickets - set(self._callers.stalled())]

    def new_ticket(self) -> Ticket:
        return Ticket(self, self._settings.max_batch_seconds)

    @contextlib.contextmanager
    def seated(self, ticket: Ticket) -> Iterator[None]:
        """Enter this before the request is read, so that only so many are ever in memory."""
        with self._lock:
            if self.calls >= self._settings.max_calls and not self._evict_stalled(most=1):
                raise self._refusal(f"{self.calls} calls are running")
            self._tickets.add(ticket)
        try:
            yield
        finally:
            with self._lock:
                self._tickets.discard(ticket)

    def admit(self, ticket: Ticket, size: int, remote_model: str | None) -> None:
        """A remote model gets at most half of the seats that other endpoints leave, so dead ones never hold all."""
        with self._lock:
            while self.bytes and self.bytes + size > self._settings.max_queued_bytes:
                if not self._evict_stalled(most=1):
                    raise self._refusal(f"requests of {self.bytes:,} bytes are in memory")
            remote = [other.remote_model for other in self._tickets if other.remote_model]
            fellows = remote.count(remote_model or "")
            if remote_model and fellows >= max(1, (self._settings.max_calls - len(remote) + fellows) // 2):
                raise self._refusal(f"{fellows} calls are waiting for that model's endpoint")
            ticket.bytes, ticket.remote_model = size, remote_model

    def admit_work(self, ticket: Ticket, forwards: int, worker_seconds: float) -> None:
        seconds = worker_seconds / self._workers
        with self._lock:
            # Calls take turns, so no other can delay this one by more than its own length.
            delays = [min(left, seconds) for left in self.seconds_left() if left]
            if len(delays) >= ALWAYS_ADMITTED and sum(delays) > self._settings.max_queued_seconds:
                raise self._refusal(f"this call would wait {sum(delays):.1f} s for others")
            ticket.expected_forwards, ticket.expected_seconds = forwards, seconds

    def wait_until_idle(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.calls and time.monotonic() < deadline:
            time.sleep(0.01)

    @contextlib.contextmanager
    def reserving(self, ticket: Ticket, size: int, batches: Sequence[int]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self._memory.reserving(ticket, size, batches))
            except NoMemory as lack:
                if lack.needed > lack.room or (self.calls <= 1 and not self._memory.loading):
                    raise LimitExceeded(
                        f"memory: {lack} beside its image, and the server has {max(0, lack.room) / MIB:,.0f} MiB for "
                        "calls; send a smaller image or window, ask for less, or raise the limit (--max-memory)"
                    ) from None
                self._evict_stalled(most=self.calls)
                raise Overloaded(f"{lack}, which other calls hold", DELAY_FOR_MEMORY) from None
            yield

    def _evict_stalled(self, most: int) -> bool:
        """Cancel the calls that have waited longest for their callers, to make room."""
        with self._lock:
            stalled = [ticket for ticket in self._callers.stalled() if ticket in self._tickets][:most]
            for ticket in stalled:
                self._callers.hang_up(ticket)
            self._tickets.difference_update(stalled)
        return bool(stalled)

    def _refusal(self, cause: str) -> Overloaded:
        left = [seconds for seconds in self.seconds_left() if seconds]
        until_one_ends = min(left, default=0) * len(left)
        return Overloaded(cause, min(max(until_one_ends, SHORTEST_DELAY), LONGEST_DELAY))
