"""The checks that make up a verdict."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from masklight.auditing.judging.figures import Interval

Status = Literal["pass", "fail", "inconclusive"]
SWAP, CLUTTER_ALONE = "swap", "clutter"  # any other test is a limit of the gate, and has its figure's name


@dataclass(frozen=True)
class Check:
    test: str
    label: str | None  # None for all the images together
    status: Status
    reason: str
    effect: float | None = None
    interval: Interval | None = None

    @property
    def is_of_a_shortcut(self) -> bool:
        return self.test in (SWAP, CLUTTER_ALONE)

    def to_dict(self) -> dict[str, Any]:
        return {"class": self.label} | {key: value for key, value in vars(self).items() if key != "label"}


def worst(checks: Iterable[Check]) -> Status:
    statuses = {check.status for check in checks}
    return "fail" if "fail" in statuses else "inconclusive" if "inconclusive" in statuses else "pass"
