"""`masklight.diff`: what changed between two audits of the same images."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from masklight.auditing.judging.figures import ratio_interval
from masklight.auditing.judging.gate import read_gate
from masklight.auditing.judging.summary import summarise
from masklight.auditing.judging.tally import Tally
from masklight.auditing.records import finished_audit
from masklight.auditing.sources import AuditError
from masklight.core.arrays import Integers

COMPARED = (
    *("accuracy", "accuracy_on_other_backgrounds", "accuracy_under_gain", "accuracy_under_shift"),
    *("accuracy_without_vehicle", "mean_score", "shapley_share", "evidence_share"),
)


@dataclass(frozen=True)
class Audit:
    tally: Tally
    summary: dict[str, Any]
    answers: dict[str, tuple[str, str, bool | None]]  # by image: its label, its prediction, and whether that is right

    @property
    def findings(self) -> dict[tuple[str | None, str], dict[str, Any]]:
        return {(each["class"], each["test"]): each for each in self.summary["findings"]}


def diff(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> dict[str, Any]:
    """Compare the audits in two folders. Images are matched by name, and classes by label."""
    old, new = _read(Path(first)), _read(Path(second))
    if not (common := [name for name in old.answers if name in new.answers]):
        raise AuditError(f"{first} and {second} have no examined image in common; audit the same images with both")
    rows = [np.array([audit.tally.rows[name] for name in common]) for audit in (old, new)]
    return {
        "images": len(common),
        "only_in_first": len(old.answers) - len(common),
        "only_in_second": len(new.answers) - len(common),
        "verdicts": [old.summary["verdict"], new.summary["verdict"]],
        "new_findings": [finding for key, finding in new.findings.items() if key not in old.findings],
        "gone_findings": [finding for key, finding in old.findings.items() if key not in new.findings],
        "flipped": list(_flips(old, new, common)),
        "changes": dict(_changes(old.tally, new.tally, *rows)),
    }


def _read(folder: Path) -> Audit:
    with finished_audit(folder) as records:
        tally = Tally(records)
        answers = {
            record.name: (
                record.label,
                tally.names[record.prediction],
                None if record.truth is None else not record.misclassified,
            )
            for record in records
            if not record.error
        }
        return Audit(tally, summarise(records, tally, read_gate(records.note("gate")), None), answers)


def _flips(old: Audit, new: Audit, common: list[str]) -> Iterator[dict[str, Any]]:
    for name in common:
        (_, was, was_right), (label, became, is_right) = old.answers[name], new.answers[name]
        if was != became:
            change = "fixed" if is_right else "broken" if was_right else "changed"
            yield {"path": name, "label": label, "first": was, "second": became, "change": change}


def _changes(old: Tally, new: Tally, old_rows: Integers, new_rows: Integers) -> Iterator[tuple[str, dict[str, Any]]]:
    """Over the images that have the figure in both audits."""
    for key in sorted(key for key in old.table if key.partition(".")[0] in COMPARED and key in new.table):
        before, after = np.array(old.table.column(key))[:, old_rows], np.array(new.table.column(key))[:, new_rows]
        both = (before[1] != 0) & (after[1] != 0)
        if not both.any() or min(before[1, both].mean(), after[1, both].mean()) <= 0:
            continue
        (was, old_parts), (became, new_parts) = (_ratio_and_parts(*each[:, both]) for each in (before, after))
        changes = became - was + new_parts - old_parts
        interval = ratio_interval(changes, np.ones(len(changes)), new.blocks[new_rows][both])
        figures = {"first": was, "second": became, "change": became - was, "interval": interval}
        if key.startswith("evidence_share."):
            figures |= {"image_change": float(np.abs(changes).mean()), "rerun_change": _rerun_change(key, old, new)}
        yield key, figures


def _ratio_and_parts(values: Any, weights: Any) -> tuple[float, Any]:
    """A figure, and each image's deviation from it, scaled as for a plain mean."""
    ratio = float(values.sum() / weights.sum())
    return ratio, (values - ratio * weights) / weights.mean()


def _rerun_change(key: str, *tallies: Tally) -> float | None:
    """How far an image's share moves, on average, when only the seed changes."""
    region = key.partition(".")[2]
    changes = [
        abs(record.rerun_share.get(region, 0) - record.evidence_share.get(region, 0))
        for tally in tallies
        for record in tally.sample
        if record.rerun_share
    ]
    return float(np.mean(changes)) if changes else None
