"""The classes to explain: by index, by label, or a group of them."""

import difflib
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from masklight.contract.scores import OutputSpec
from masklight.core.arrays import Floats
from masklight.core.errors import InvalidInput
from masklight.objectives.base import Objective


class AnyOfClasses(Objective):
    def probability(self, outputs: Floats) -> Floats:
        return self.output.group_probability(self.output.probabilities(outputs), self.classes)

    def log_odds(self, outputs: Floats) -> Floats:
        return self.output.log_odds(outputs, [self.classes])[:, 0]


def class_or_group(target: Any, output: OutputSpec, labels: Sequence[str]) -> Objective | None:
    if not (_is_group(target) or isinstance(target, int | np.integer | str)):
        return None
    classes = classes_named(target, labels)
    return AnyOfClasses(output, classes, "+".join(labels[index] for index in classes))


def _is_group(target: Any) -> bool:
    return isinstance(target, list | tuple | range) or np.ndim(target) == 1


def classes_named(target: Any, labels: Sequence[str]) -> tuple[int, ...]:
    if not (members := list(target) if _is_group(target) else [target]):
        raise InvalidInput("target: a group needs at least one class")
    return tuple(dict.fromkeys(index for member in members for index in _indices(member, labels)))


def classes_labelled(name: str, labels: Sequence[str]) -> list[int]:
    """Exactly, or else in another letter case."""
    exact = [index for index, label in enumerate(labels) if label == name]
    return exact or [index for index, label in enumerate(labels) if label.casefold() == name.casefold()]


def _indices(member: object, labels: Sequence[str]) -> list[int]:
    if isinstance(member, int | np.integer) and not isinstance(member, bool):
        if not 0 <= member < len(labels):
            raise InvalidInput(f"target: there is no class {member}; the model's are 0 to {len(labels) - 1}")
        return [int(member)]
    if not isinstance(member, str):
        raise InvalidInput(f"target: give a class index, a label or a list of them, not {member!r:.60}")

    name = unicodedata.normalize("NFC", member.strip())
    matches = classes_labelled(name, labels)
    if len(matches) > 1:
        raise InvalidInput(f"target: classes {matches} are all labelled {name!r}; give an index")
    if matches:
        return matches
    if name.isdecimal() and len(name) < 10:
        return _indices(int(name), labels)
    if "+" in name:
        return [index for part in dict.fromkeys(name.split("+")) for index in _indices(part, labels)]
    choices = labels if len(labels) <= 20 else difflib.get_close_matches(name[:100], labels, 5, 0)
    raise InvalidInput(f"target: no class is labelled {name!r:.60}; choose among {', '.join(choices)}")
