"""When to stop sampling: at a count of masks, at a time, or once the map is stable."""

import time
from collections.abc import Callable, Iterator
from typing import Annotated

from pydantic import Field

from masklight.core.call import current_call
from masklight.core.schema import Schema

FIRST_PREVIEW = 32
FIRST_STABILITY = 128  # with fewer masks, stability is too rough to stop on
MOST_FOR_STABILITY = 20_000
SPARE = 0.04  # of a time budget, for the answer's way back
PLANNED_SHARE = 0.7  # of the time left, that one step may plan to use


class Budget(Schema):
    time_budget: Annotated[float, Field(gt=0)] | None = None
    min_stability: Annotated[float, Field(gt=0, lt=1)] | None = None

    def most_masks(self, limit: int) -> int | None:
        """What stands in for `masks` if the caller gives none."""
        return limit if self.time_budget else min(limit, MOST_FOR_STABILITY) if self.min_stability else None

    def counts(self, most: int, began: float, stability: Callable[[], float], *, previews: bool) -> Iterator[int]:
        """Growing counts of masks. The caller makes a map from each before it asks for the next.

        A time budget counts from `began`, on the clock of `time.perf_counter`.
        """
        call = current_call()
        first = FIRST_STABILITY if self.min_stability else FIRST_PREVIEW if previews or self.time_budget else most
        growth = 1.5 if self.min_stability else 2 if previews else 8
        count = min(first, most)
        if self.time_budget:
            count = min(count, max(2, int(PLANNED_SHARE * self._seconds_left(began) / call.seconds_a_forward / 2)))
        before = call.forward_seconds
        while True:
            started, forwarding = time.perf_counter(), call.forward_seconds
            yield count
            if count == most or (self.min_stability and stability() >= self.min_stability):
                return
            more = min(most, int(growth * count)) - count
            if self.time_budget:
                estimating = time.perf_counter() - started - (call.forward_seconds - forwarding)
                more = min(more, self._affordable(began, count, call.forward_seconds - before, estimating))
                if more < 1:
                    return
            count += more

    def _affordable(self, began: float, count: int, forwarding: float, estimating: float) -> int:
        """How many more masks fit, if making the map takes longer in proportion to all the masks."""
        seconds = self._seconds_left(began) - estimating
        if seconds > SPARE * (self.time_budget or 0) + 2 * estimating:
            seconds *= PLANNED_SHARE
        return int(seconds / ((forwarding + estimating / 2) / count))

    def _seconds_left(self, began: float) -> float:
        return (1 - SPARE) * (self.time_budget or 0) - (time.perf_counter() - began)
