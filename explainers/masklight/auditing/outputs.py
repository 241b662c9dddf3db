"""What a finished audit leaves for people and programs to read."""

import itertools
import json
from pathlib import Path
from typing import Any

import jinja2

from masklight.auditing import gallery, verdict
from masklight.auditing.records import Records
from masklight.auditing.sources import WHOLE
from masklight.auditing.summary import summarise
from masklight.auditing.table import write_table

LISTED_FAILURES = 100
HEADLINES = {
    True: "The model relies on the clutter.",
    False: "The model needs the vehicle.",
    None: "No verdict.",
}


def write_outputs(out: Path) -> tuple[dict[str, Any], list[str]]:
    """Write results.csv, summary.json and report.html, and return the summary and any warnings."""
    with Records(out / WHOLE) as records:
        summary = summarise(records)
        write_table(records, summary, out / "results.csv")
        (out / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        failures = list(itertools.islice((record for record in records if record.error), LISTED_FAILURES))
        pictures = gallery.pictures(records, summary["settings"]["contract"]["labels"], len(summary["classes"]))

    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    templates.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    templates.filters["figure"] = lambda value: "–" if value is None else f"{value:z.2f}"
    confusion = summary["confusion"]
    predicted = sorted(confusion.keys() | {name for row in confusion.values() for name in row})
    page = templates.get_template("report.html").render(
        summary,
        summary=summary,
        predicted=predicted,
        headline=HEADLINES[summary["relies_on_clutter"]],
        threshold=verdict.THRESHOLD,
        failures=failures,
        **pictures,
    )
    (out / "report.html").write_text(page, encoding="utf-8")
    return summary, [f"{record.name!r}: {record.error}" for record in failures[:5]] + _of_unknown_labels(summary)


def _of_unknown_labels(summary: dict[str, Any]) -> list[str]:
    if not (unknown := summary["unknown_labels"]):
        return []
    known = ", ".join(summary["settings"]["contract"]["labels"][:20])
    names = ", ".join(map(repr, list(unknown)[:20]))
    return [f"the model has no class {names}, so accuracy leaves those images out; its labels are {known}"]
