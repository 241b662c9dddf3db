"""A class's pull: how much more often other vehicles get that class on its backgrounds than on a third class's."""

from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from masklight.auditing.judging.figures import Interval
from masklight.auditing.records import Record
from masklight.core.arrays import Floats, Integers

DOUBT = 0.05  # the chance that a class's upper bound is too low, and that any class's lower bound is too high


@dataclass(frozen=True)
class Pull:
    value: float
    interval: Interval
    backgrounds: int


class Composites:
    """Those whose vehicle and background are of different classes."""

    def __init__(self, rows: Mapping[str, int], classes: Mapping[str, int]) -> None:
        self._rows, self._classes = rows, classes
        self._cells = array("d")  # the donor's class and row, the vehicle's row, and the composite's pull

    def add(self, vehicle: Record) -> None:
        answers = {donor: (self._classes[donor], top) for donor, top in vehicle.swaps.items() if donor in self._classes}
        foreign = {donor: answer for donor, answer in answers.items() if answer[0] != vehicle.class_shown}
        for donor, (suspect, top) in foreign.items():
            # With two classes there is no third, and the vehicle's own chip stands in.
            elsewhere = [each for other, each in foreign.values() if other != suspect] or [vehicle.prediction]
            pull = (top == suspect) - elsewhere.count(suspect) / len(elsewhere)
            self._cells.extend((suspect, self._rows[donor], self._rows[vehicle.name], pull))

    def pulls(self, groups: Integers) -> Iterator[tuple[int, int, Pull]]:
        """For each group of donors and each class in it. `groups` has a number for each row."""
        cells = np.reshape(self._cells, (-1, 4))
        suspects, donors, vehicles = cells[:, :3].astype(int).T
        base = 1 + int(suspects.max(initial=0))
        keys, tests = np.unique(groups[donors] * base + suspects, return_inverse=True)
        members = np.split(np.argsort(tests, kind="stable"), np.bincount(tests).cumsum()[:-1])
        for key, rows in zip(keys.tolist(), members, strict=False):
            group, suspect = divmod(key, base)
            yield group, suspect, estimate(cells[rows, 3], donors[rows], vehicles[rows], len(keys))


def estimate(pulls: Floats, donors: Integers, vehicles: Integers, tests: int) -> Pull:
    """From one class's composites, as one of so many `tests`.

    Each background is one draw, and a vehicle that lies on several of them adds their covariance.
    """
    _, donor, counts = np.unique(donors, return_inverse=True, return_counts=True)
    by_donor = np.bincount(donor, pulls) / counts
    draws, value = len(counts), float(by_donor.mean())
    residuals = (pulls - value) / (draws * counts[donor])
    by_vehicle = np.bincount(np.unique(vehicles, return_inverse=True)[1], residuals)
    covariance = max(0, (by_vehicle**2).sum() - (residuals**2).sum())

    def bound(extreme: int, level: float) -> float:
        """One made-up background at the extreme keeps a few that all agree from looking certain."""
        padded = np.append(by_donor, extreme)
        return float(
            padded.mean() + scipy.special.stdtrit(draws, level) * np.sqrt(padded.var(ddof=1) / len(padded) + covariance)
        )

    low, high = bound(0, DOUBT / tests), bound(1, 1 - DOUBT)
    return Pull(value, (max(-1, min(low, value)), min(1, high)), draws)
