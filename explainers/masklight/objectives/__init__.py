"""The kinds of target."""

from collections.abc import Callable, Sequence
from typing import Any

from masklight.contract.scores import OutputSpec
from masklight.core.errors import InvalidInput
from masklight.objectives.base import Objective
from masklight.objectives.classes import class_or_group

# Each turns a caller's `target` into an objective, or returns None if the target isn't of its kind.
OBJECTIVES: list[Callable[[Any, OutputSpec, Sequence[str]], Objective | None]] = [class_or_group]


def resolve_target(target: object, output: OutputSpec, labels: Sequence[str]) -> Objective:
    for resolve in OBJECTIVES:
        if objective := resolve(target, output, labels):
            return objective
    raise InvalidInput(f"target: give a class index, a label or a list of them, not {target!r:.60}")
