"""What a finished audit leaves for people and programs to read."""

import itertools
import json
from pathlib import Path
from typing import Any

import click
import jinja2

from masklight_cli.audit import gallery, verdict
from masklight_cli.audit.records import Records
from masklight_cli.audit.sources import WHOLE
from masklight_cli.audit.summary import summarise
from masklight_cli.audit.table import write_table
from masklight_cli.printing import print_warnings

LISTED_FAILURES = 100
HEADLINES = {
    True: "The model relies on the clutter.",
    False: "The model needs the vehicle.",
    None: "No verdict.",
}


def write_outputs(out: Path) -> dict[str, Any]:
    """Write results.csv, summary.json and report.html, and return the summary."""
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
    print_warnings(f"{record.name!r}: {record.error}" for record in failures[:5])
    return summary


def print_summary(summary: dict[str, Any], out: Path) -> None:
    if unknown := summary["unknown_labels"]:
        known = ", ".join(summary["settings"]["contract"]["labels"][:20])
        names = ", ".join(map(repr, list(unknown)[:20]))
        print_warnings([f"the model has no class {names}, so accuracy leaves those images out; its labels are {known}"])
    click.echo(f"{summary['images']:,} images, {summary['failed']:,} failed")
    if summary["accuracy_without_vehicle"] is not None:
        click.echo(
            f"accuracy {summary['accuracy']:.1%}, and {summary['accuracy_without_vehicle']:.1%} without the vehicle"
        )
    if summary["interval"]:
        click.echo("kappa {:z.2f} (95% interval {:z.2f} to {:z.2f})".format(summary["kappa"], *summary["interval"]))
    reason = summary["inconclusive_because"]
    click.echo(HEADLINES[summary["relies_on_clutter"]] + (f" The reason: {reason}." if reason else ""))
    if summary["flagged_classes"]:
        click.echo(f"It does so for {', '.join(map(repr, summary['flagged_classes']))}.")
    click.echo(f"saved {out / 'report.html'}, with results.csv, summary.json and the maps")
