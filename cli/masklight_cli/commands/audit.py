import re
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
gate_option = click.option("--fail-on-clutter", is_flag=True, help=f"Exit with {NOT_PASSED} unless the model passes.")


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
@gate_option
@click.option("--input", help="What the images hold: pixels, radar or model.")
@click.option("--method", help="The method for the maps. By default auto.")
@method_options
@click.option("--concurrency", type=click.IntRange(1, 512), help="Calls at once. By default 4 for each replica.")
def audit(
    images: Path,
    out: Path,
    regions: Path | None,
    limit: int | None,
    shard: tuple[int, int] | None,
    fail_on_clutter: bool,
    concurrency: int | None,
    **parameters: Any,
) -> None:
    """Find out whether a model sees the vehicle, its shadow or the clutter.

    IMAGES is a folder of class folders, a flat folder, or a CSV manifest. Run the same command again to resume.
    """
    import masklight
    from masklight_cli.connection import keywords, reach_model

    if shard and fail_on_clutter:
        raise click.UsageError("one shard has no verdict; give --fail-on-clutter to merge")
    concurrency = concurrency or 4 * ((parameters["server"] or "").count(",") + 1)
    with reach_model(parameters) as model:
        result = masklight.audit(
            model,
            images,
            out=out,
            regions=regions,
            limit=limit,
            shard=shard,
            concurrency=concurrency,
            **keywords(parameters),
        )
    click.echo(f"examined {result.examined:,} images in this run")
    if shard:
        click.echo(f"saved shard {shard[0]} in {out}; when all {shard[1]} shards are done, run masklight merge")
    else:
        finish(result, fail_on_clutter)


@click.command()
@click.argument("folders", type=FOLDER, nargs=-1, required=True)
@out_option
@gate_option
def merge(folders: tuple[Path, ...], out: Path, fail_on_clutter: bool) -> None:
    """Join the shards of an audit that lie in FOLDERS, and write its results and report."""
    import masklight

    finish(masklight.merge(folders, out=out), fail_on_clutter)


def finish(result: "AuditResult", fail_on_clutter: bool) -> None:
    from masklight.auditing.outputs import HEADLINES
    from masklight_cli.printing import print_warnings

    summary = result.to_dict()
    print_warnings(result.warnings)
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
    click.echo(f"saved {result.out / 'report.html'}, with results.csv, summary.json and the maps")
    if summary["failed"] == summary["images"]:
        raise click.ClickException("every image failed")
    if fail_on_clutter and result.verdict != "pass":
        raise click.exceptions.Exit(NOT_PASSED)
