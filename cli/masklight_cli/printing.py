"""Results as text, as JSON and as figures."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from masklight_api import Evaluation, Segment
from masklight_api.results import headline


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from tabulate import tabulate

    def text(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)

    click.echo(tabulate([list(map(text, row)) for row in rows], headers, disable_numparse=True))


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in dict.fromkeys(warnings):
        click.echo(f"warning: {warning}", err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def with_baselines(evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    return [*evaluations, *evaluations[0].baselines.values()]


def print_scores(evaluations: Sequence[Evaluation]) -> None:
    first, scored = evaluations[0], with_baselines(evaluations)
    protocol = first.protocol
    click.echo(f"{headline(first)}, on {first.provenance.device}\n")
    columns = {
        f"insertion ({protocol['insertion_fill']})": "insertion_auc",
        f"deletion ({protocol['deletion_fill']})": "deletion_auc",
        "overall": "overall",
        "neutral": "neutral",
        f"proportion ({'+'.join(protocol['select'])})": "proportion",
        "pointing hit": "pointing_hit",
    }
    columns = {header: field for header, field in columns.items() if getattr(first, field) is not None}
    print_table(
        ["map", *columns], ([each.name, *(getattr(each, field) for field in columns.values())] for each in scored)
    )
    if first.evidence_share:
        click.echo()
        shares = [[each.name, *each.evidence_share.values()] for each in scored]
        print_table(["evidence share", *first.evidence_share], [*shares, ["(area)", *first.area_share.values()]])
    if first.drops:
        click.echo()
        cells = [[f"{drop.conservation:z.2f} / {drop.occlusion:z.2f}" for drop in each.drops] for each in scored]
        rows = ([f"{drop.fill}, {drop.threshold:g}", *row] for drop, *row in zip(first.drops, *cells, strict=True))
        print_table(["conservation / occlusion", *(each.name for each in scored)], rows)
    if first.ablations:
        click.echo()
        replaced = ([name, each.score, each.top_label] for name, each in first.ablations.items())
        print_table([f"replaced by {protocol['ablation_fill']}", f"score of {first.label}", "top class"], replaced)


def print_ranking(ranked: Sequence[Segment]) -> None:
    rows = (
        [
            rank,
            each.label,
            f"{each.row:.1f}",
            f"{each.column:.1f}",
            each.effect,
            "{:.3f} to {:.3f}".format(*each.interval),
        ]
        for rank, each in enumerate(ranked, 1)
    )
    print_table(["rank", "label", "row", "column", "effect", "95% interval"], rows)


def save_figure(figure: Any, path: Path, dpi: int = 130) -> None:
    figure.savefig(path, format="png", dpi=dpi)
