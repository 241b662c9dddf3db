"""What `masklight explain` prints of a scene."""

from collections import Counter
from collections.abc import Sequence

import click

from masklight.scenes.sites import SceneResult
from masklight_api.text import printable
from masklight_cli.printing import print_table, print_warnings

MOST_ROWS = 40


def print_scene(results: Sequence[SceneResult]) -> None:
    rows = [
        [number, *each.box.centre, printable(each.label), each.score, each.stability]
        for number, each in enumerate(results, 1)
        if each.box and each.label is not None
    ]
    if rows:
        print_table(["number", "row", "column", "class", "score", "stability"], rows[:MOST_ROWS])
    shown = f" (the first {MOST_ROWS} are listed)" if len(rows) > MOST_ROWS else ""
    click.echo(f"{len(rows):,} explained{shown}, {len(results) - len(rows):,} failed" if results else "no detection")


def print_problems(results: Sequence[SceneResult]) -> None:
    counts = Counter(warning for each in results for warning in each.warnings)
    first = {warning: each.name for each in reversed(results) for warning in each.warnings}
    print_warnings(
        printable(f"{first[warning]}{f' and {count - 1:,} more' * (count > 1)}: {warning}")
        for warning, count in counts.most_common(MOST_ROWS)
    )
    for each in results:
        if each.error:
            click.echo(printable(f"failed: {each.name}: {each.error}"), err=True)
