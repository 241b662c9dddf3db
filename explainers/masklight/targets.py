"""The classes to explain: by index, by label, or a group of them."""

import difflib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from masklight.errors import InvalidInput

TargetSpec = int | str | Sequence[int | str]


@dataclass(frozen=True)
class Target:
    classes: tuple[int, ...]
    label: str

    @property
    def index(self) -> int | tuple[int, ...]:
        return self.classes[0] if len(self.classes) == 1 else self.classes


def resolve_target(spec: TargetSpec, labels: Sequence[str]) -> Target:
    members = list(spec) if isinstance(spec, list | tuple | range) or np.ndim(spec) == 1 else [spec]  # type: ignore[arg-type]
    if not members:
        raise InvalidInput("target: a group needs at least one class")
    classes = tuple(dict.fromkeys(index for member in members for index in _indices(member, labels)))
    return Target(classes, "+".join(labels[index] for index in classes))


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
