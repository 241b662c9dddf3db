"""The user's own limits on an audit's figures, from a TOML file."""

import os
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from masklight.auditing.judging.checks import Check
from masklight.auditing.judging.figures import Interval
from masklight.auditing.sources import AuditError
from masklight.contract.keys import read_text
from masklight.core.errors import MasklightError
from masklight.core.schema import Schema

GateSource = str | os.PathLike[str] | Mapping[str, Any]

FIGURES = (
    *("accuracy", "accuracy_on_other_backgrounds", "accuracy_on_own_backgrounds", "loss", "accuracy_without_vehicle"),
    *("accuracy_under_gain", "accuracy_under_shift", "empty_chip.confidence", "mean_score", "mean_stability"),
)
BY_REGION = ("shapley_share", "evidence_share", "accuracy_without", "score_without")


def _dotted(table: object) -> object:
    """TOML reads `shapley_share.clutter` as a table within a table."""
    if not isinstance(table, Mapping):
        return table
    flat: dict[str, object] = {}
    for key, value in table.items():
        flat |= {f"{key}.{name}": each for name, each in value.items()} if isinstance(value, Mapping) else {key: value}
    return flat


Bounds = Annotated[dict[str, Annotated[float, Field(ge=0, le=1, strict=True)]], BeforeValidator(_dotted)]


class Limits(Schema):
    min: Bounds = Field(default_factory=dict)
    max: Bounds = Field(default_factory=dict)


class Gate(Limits):
    each_class: Limits = Limits()


def read_gate(source: GateSource | None) -> Gate:
    file = Path(source) if isinstance(source, str | os.PathLike) else None
    name, given = f"gate: {file.name}" if file else "gate", source if isinstance(source, Mapping) else {}
    try:
        gate = Gate.parse(tomllib.loads(read_text(file)) if file else given)
    except (tomllib.TOMLDecodeError, MasklightError) as failure:
        raise AuditError(f"{name}: {failure}") from None
    if file and gate == Gate():
        raise AuditError(f"{name}: it has no limits; give some, such as accuracy = 0.9 under [min]")
    for key in (*gate.min, *gate.max.keys() - {"pull"}, *gate.each_class.min, *gate.each_class.max):
        if key not in FIGURES and not key.startswith(tuple(f"{group}." for group in BY_REGION)):
            known = ", ".join([*FIGURES, *(f"{group}.REGION" for group in BY_REGION)])
            raise AuditError(f"{name}: {key!r:.60} can't be limited there; choose among {known}, and pull under [max]")
    return gate


def limit_checks(
    limits: Limits, label: str | None, means: Mapping[str, float], interval: Callable[[str], Interval]
) -> Iterator[Check]:
    """For one class, or for all images. A limit applies to the figure as measured."""
    for word, sign, bounds in (("minimum", -1, limits.min), ("maximum", 1, limits.max)):
        for key, limit in bounds.items():
            if key == "pull":
                continue
            if (value := means.get(key)) is None:
                yield Check(key, label, "inconclusive", f"the gate limits {key}, {_why_unknown(key)}")
            elif sign * (value - limit) > 1e-9:
                side = "over" if sign > 0 else "under"
                reason = f"{key} is {value:z.3f}, {side} the gate's {word} of {limit:g}"
                yield Check(key, label, "fail", reason, value, interval(key))
            else:
                yield Check(
                    key, label, "pass", f"{key} is {value:z.3f}, and its {word} {limit:g}", value, interval(key)
                )


def _why_unknown(key: str) -> str:
    if key == "accuracy" or key.startswith("accuracy_without"):
        return "which needs labels and regions" if key != "accuracy" else "which needs labels"
    if key.startswith(("evidence_share", "mean_stability")):
        return "which needs maps" + " and a region of that name" * ("." in key)
    return "which this audit couldn't measure" + "; check the region's name" * key.startswith(BY_REGION)
