"""Keeps the server within its memory: each phase of a call reserves what it is about to allocate.

A reservation must fit beside the others and all that is resident. So models, gRPC's buffers and what earlier phases
have left all count, without anyone declaring them.
"""

import contextlib
import heapq
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from masklight import MasklightError
from masklight_server.process_memory import container_limit, resident_bytes, return_freed_memory

MIB = 2**20
DEFAULT_FOR_CALLS = 3584 * MIB  # beside the models, unless the operator sets a limit
NEGLIGIBLE = MIB
SMALL = 64 * MIB
# The shares of the limit that stay free, for errors of the estimates. Small reservations may go further, so that
# ordinary calls get in beside a huge one.
MARGIN, MARGIN_OF_SMALL = 1 / 8, 1 / 16


class NoMemory(MasklightError):
    def __init__(self, needed: int, room: int) -> None:
        super().__init__(f"it needs about {needed / MIB:,.0f} MiB of memory")
        self.needed = needed
        self.room = room  # what an idle server has


@dataclass(frozen=True, eq=False)
class _Reservation:
    owner: object
    size: int
    batches: Sequence[int]
    model: bool


class Memory:
    def __init__(self, asked_limit: int | None, workers: int, most: int = 2**62) -> None:
        self.hard_limit = min(container_limit(), asked_limit or most, most)
        self._for_calls = self.hard_limit if asked_limit else DEFAULT_FOR_CALLS
        self._workers = workers
        self.resting = resident_bytes()
        self._reservations: set[_Reservation] = set()
        self._lock = threading.RLock()

    @property
    def limit(self) -> int:
        return min(self.hard_limit, self.resting + self._for_calls)

    @property
    def reserved(self) -> int:
        with self._lock:
            return self._total(list(self._reservations))

    @property
    def loading(self) -> bool:
        with self._lock:
            return any(each.model for each in self._reservations)

    @contextlib.contextmanager
    def reserving(
        self, owner: object, size: int, batches: Sequence[int] = (), *, model: bool = False
    ) -> Iterator[None]:
        """Raises `NoMemory` unless it fits. A `model` that is being loaded may go beyond what calls get by default."""
        wanted = _Reservation(owner, size, batches, model)
        with self._lock:
            if (own := self._total([wanted])) > NEGLIGIBLE:
                self._check(
                    wanted, self.hard_limit if model else self.limit, MARGIN if own > SMALL else MARGIN_OF_SMALL
                )
            self._reservations.add(wanted)
        try:
            yield
        finally:
            with self._lock:
                self._reservations.remove(wanted)

    def note_idle(self) -> None:
        """Call this while no call is running."""
        if abs(resident_bytes() - self.resting) > SMALL and not self._reservations:
            return_freed_memory()
            self.resting = resident_bytes()

    def has_room(self, size: int) -> bool:
        return resident_bytes() + self.reserved + size <= (1 - MARGIN_OF_SMALL) * self.limit

    def _check(self, wanted: _Reservation, limit: int, margin: float) -> None:
        ceiling, everyones = int((1 - margin) * limit), [*self._reservations, wanted]
        if resident_bytes() + self._total(everyones) > ceiling:
            return_freed_memory()
            if resident_bytes() + self._total(everyones) > ceiling:
                needed = self._total([each for each in everyones if each.owner is wanted.owner])
                raise NoMemory(needed, ceiling - self.resting)

    def _total(self, reservations: list[_Reservation]) -> int:
        """Calls share the workers, so only as many batches exist at once as there are workers, with the spare one."""
        batches = heapq.nlargest(self._workers + 1, (size for each in reservations for size in each.batches))
        return sum(each.size for each in reservations) + sum(batches)
