"""An audit's summary, and the difference of two, as text."""

from collections import Counter
from typing import Any

import click

from masklight.auditing.judging.advice import HEADLINES
from masklight_api.text import printable
from masklight_cli.printing import print_table

MOST_ROWS = 20
ACCURACIES = {
    "accuracy": "as they are",
    "accuracy_on_other_backgrounds": "on other classes' backgrounds",
    "accuracy_under_gain": "under another gain",
    "accuracy_under_shift": "off centre",
    "accuracy_without_vehicle": "without the vehicle",
}


def print_audit(summary: dict[str, Any]) -> None:
    click.echo(f"{summary['images']:,} images, {summary['failed']:,} failed")
    if known := [f"{summary[key]:.1%} {words}" for key, words in ACCURACIES.items() if summary.get(key) is not None]:
        click.echo(f"{'the same answer' if summary['accuracy'] is None else 'accuracy'}: {', '.join(known)}")
    if groups := summary.get("groups"):
        rows = [[printable(name), of["images"], *map(of.get, ACCURACIES)] for name, of in groups.items()]
        _print_rows([summary["group_by"], "images", *ACCURACIES.values()], rows, "summary.json")
    _print_findings(summary["findings"], "finding for", "summary.json")
    click.echo(printable(f"{HEADLINES[summary['verdict']]}: {summary['reason']}"))
    click.echo(summary["next_step"])


def print_diff(found: dict[str, Any]) -> None:
    apart = f"; {found['only_in_first']:,} more in the first only, and {found['only_in_second']:,} in the second only"
    click.echo(f"{found['images']:,} images in both" + apart * bool(found["only_in_first"] or found["only_in_second"]))
    click.echo("verdict: {} -> {}".format(*(HEADLINES[verdict] for verdict in found["verdicts"])))
    _print_findings(found["new_findings"], "new finding for", "--json")
    _print_findings(found["gone_findings"], "finding gone for", "--json")

    counts = Counter(flip["change"] for flip in found["flipped"])
    kinds = ", ".join(f"{count:,} {change}" for change, count in sorted(counts.items()))
    click.echo(f"{counts.total():,} images flipped" + f": {kinds}" * bool(kinds))
    flips = sorted(found["flipped"], key=lambda flip: flip["change"])
    _print_rows(
        ["image", "label", "first", "second", ""], [list(map(printable, each.values())) for each in flips], "--json"
    )

    headers = ["figure", "first", "second", "change", "95% interval", "change of an image", "in a rerun"]
    rows = [
        [
            printable(key),
            of["first"],
            of["second"],
            f"{of['change']:+z.3f}",
            _range(of["interval"]),
            *map(of.get, ("image_change", "rerun_change")),
        ]
        for key, of in found["changes"].items()
    ]
    shown = len(headers) if any(row[-2] is not None for row in rows) else -2
    _print_rows(headers[:shown], [row[:shown] for row in rows], "--json")


def _print_findings(findings: list[dict[str, Any]], header: str, source: str) -> None:
    rows = [
        [printable(each["class"] or "all"), printable(each["test"]), each["effect"], _range(each["interval"])]
        for each in findings
    ]
    _print_rows([header, "test", "effect", "interval"], rows, source)


def _print_rows(headers: list[str], rows: list[list[Any]], source: str) -> None:
    if rows:
        click.echo()
        print_table(headers, rows[:MOST_ROWS])
        click.echo(f"and {len(rows) - MOST_ROWS:,} more, in {source}\n" if rows[MOST_ROWS:] else "")


def _range(interval: tuple[float, float]) -> str:
    return "{:z.3f} to {:z.3f}".format(*interval)
