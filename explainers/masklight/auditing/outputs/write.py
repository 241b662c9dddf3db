"""Writes an audit's outputs from its records."""

import itertools
import json
from pathlib import Path
from typing import Any

from masklight.auditing.judging.gate import Gate
from masklight.auditing.judging.summary import summarise
from masklight.auditing.judging.tally import Tally
from masklight.auditing.outputs.page import render_report
from masklight.auditing.outputs.table import write_table
from masklight.auditing.records import Records
from masklight.auditing.sources import WHOLE

LISTED_FAILURES = 100


def write_outputs(out: Path, gate: Gate, group_by: str | None) -> tuple[dict[str, Any], list[str]]:
    """Write results.csv, summary.json and report.html, and return the summary and any warnings."""
    with Records(out / WHOLE) as records:
        records.set_note("gate", gate.model_dump())
        records.set_note("group by", group_by)
        tally = Tally(records, group_by)
        summary = summarise(records, tally, gate, group_by)
        write_table(records, tally, summary, out / "results.csv")
        (out / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        failed = (record for record in records if record.error)
        failures = list(itertools.islice(failed, min(tally.failed, LISTED_FAILURES)))
        (out / "report.html").write_text(render_report(records, tally, summary, failures), encoding="utf-8")
    return summary, [f"{record.name!r}: {record.error}" for record in failures[:5]] + _of_unknown_labels(summary)


def _of_unknown_labels(summary: dict[str, Any]) -> list[str]:
    if not (unknown := summary["unknown_labels"]):
        return []
    known = ", ".join(summary["settings"]["contract"]["labels"][:20])
    names = ", ".join(map(repr, list(unknown)[:20]))
    return [f"the model has no class {names}, so accuracy leaves those images out; its labels are {known}"]
