import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from masklight_cli.options import FOLDER, method_options, model_options

if TYPE_CHECKING:
    from masklight import AuditResult

NOT_PASSED = 3  # 1 and 2 are errors

out_option = click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="The folder for the results."
)


def verdict_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--group-by", metavar="COLUMN", help="Split the figures by this column of the manifest."),
        click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Write the checks as JUnit XML."),
        click.option(
            "--gate",
            type=click.Path(exists=True, dir_okay=False, path_type=Path),
            help="A TOML file of limits that the model must meet too. It implies --fail-on-clutter.",
        ),
        click.option("--fail-on-clutter", is_flag=True, help=f"Exit with {NOT_PASSED} unless the model passes."),
    ):
        command = option(command)
    return command


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise ValueError(f"{text!r} isn't I/N with I from 0 to N-1, such as 0/4")
    return int(match[1]), int(match[2])


@click.command()
@click.argument("images", type=click.Path(exists=True, path_type=Path))
@model_options
@out_option
@click.option("--regions", type=FOLDER, help="Region files with the images' stems. By default chips are segmented.")
@click.option("--limit", type=click.IntRange(1), help="Take a seeded sample of this many, across the classes.")
@click.option("--shard", type=parse_shard, metavar="I/N", help="Do one part, counted from 0; merge joins the parts.")
@click.option("--no-maps", is_flag=True, help="Skip each image's map. The verdict is the same, and far sooner.")
@verdict_options
@click.option("--input", help="What the images hold: pixels, radar or model.")
@click.option("--method", help="The method for the maps. By default auto.")
@method_options
@click.option(
    "--concurrency",
    type=click.IntRange(1, 512),
    help="Calls at once, in one process. By default 4 for each replica, or a process for each core.",
)
def audit(
    images: Path,
    out: Path,
    regions: Path | None,
    limit: int | None,
    shard: tuple[int, int] | None,
    no_maps: bool,
    fail_on_clutter: bool,
    gate: Path | None,
    junit: Path | None,
    group_by: str | None,
    concurrency: int | None,
    **parameters: Any,
) -> None:
    """Find out whether a model recognises vehicles, or their backgrounds.

    IMAGES is a folder of class folders, a flat folder, or a CSV manifest. Run the same command again to resume.
    """
    import masklight
    from masklight_cli.connection import keywords, reach_model

    if shard and (fail_on_clutter or gate or junit or group_by):
        raise click.UsageError(
            "one shard has no verdict; give --fail-on-clutter, --gate, --junit and --group-by to merge"
        )
    replicas = (parameters["server"] or "").count(",") + 1
    with reach_model(parameters) as model:
        result = masklight.audit(
            model,
            images,
            out=out,
            regions=regions,
            limit=limit,
            shard=shard,
            maps=not no_maps,
            gate=gate,
            group_by=group_by,
            concurrency=concurrency or 4 * replicas,
            fork=not concurrency,
            **keywords(parameters),
        )
    click.echo(f"examined {result.examined:,} images in this run")
    if shard:
        click.echo(f"saved shard {shard[0]} in {out}; when all {shard[1]} shards are done, run masklight merge")
    else:
        finish(result, junit, must_pass=fail_on_clutter or bool(gate))


@click.command()
@click.argument("folders", type=FOLDER, nargs=-1, required=True)
@out_option
@verdict_options
def merge(
    folders: tuple[Path, ...],
    out: Path,
    fail_on_clutter: bool,
    gate: Path | None,
    junit: Path | None,
    group_by: str | None,
) -> None:
    """Join the shards of an audit that lie in FOLDERS, and write its results and report."""
    import masklight

    finish(
        masklight.merge(folders, out=out, gate=gate, group_by=group_by), junit, must_pass=fail_on_clutter or bool(gate)
    )


@click.command()
@click.argument("folder", type=FOLDER)
@verdict_options
def report(folder: Path, fail_on_clutter: bool, gate: Path | None, junit: Path | None, group_by: str | None) -> None:
    """Write an audit's outputs again from the records in FOLDER. It needs neither the model nor the images."""
    import masklight

    finish(masklight.report(folder, gate=gate, group_by=group_by), junit, must_pass=fail_on_clutter or bool(gate))


def finish(result: AuditResult, junit: Path | None, *, must_pass: bool) -> None:
    from masklight_cli.audit_printing import print_audit
    from masklight_cli.printing import print_warnings

    summary = result.to_dict()
    print_warnings(result.warnings)
    print_audit(summary)
    click.echo(f"saved {result.out / 'report.html'}, with results.csv and summary.json")
    if junit:
        result.write_junit(junit)
    if summary["failed"] == summary["images"]:
        raise click.ClickException("every image failed")
    if must_pass and result.verdict != "pass":
        raise click.exceptions.Exit(NOT_PASSED)
