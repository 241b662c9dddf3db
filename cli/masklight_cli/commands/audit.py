import re
from pathlib import Path
from typing import Any

import click

from masklight_cli.options import FOLDER, method_options, model_options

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
    from masklight_cli.audit import manifest, run, sources
    from masklight_cli.audit.examine import make_examiner
    from masklight_cli.connection import reach_model, sdk_options

    if shard and fail_on_clutter:
        raise click.UsageError("one shard has no verdict; give --fail-on-clutter to merge")
    if images.resolve() in (out.resolve(), (out / "results.csv").resolve()):
        raise click.UsageError("--out would write over IMAGES; choose another folder")
    refuse_to_overwrite(out)
    if images.resolve() in out.resolve().parents and out.exists() and (inside := sources.read_folder(out, [])):
        raise click.UsageError(
            f"--out lies in IMAGES and holds images, such as {inside[0].path}; choose another folder"
        )
    items = (
        sources.read_folder(images, [regions] if regions else []) if images.is_dir() else manifest.read_manifest(images)
    )
    if not items:
        raise click.ClickException(f"there is no image in {images}")
    items = sources.with_regions(items, regions) if regions else items
    replicas = (parameters["server"] or "").count(",") + 1
    database = out / (f"shard-{shard[0]}-of-{shard[1]}.sqlite" if shard else sources.WHOLE)
    with reach_model(parameters) as (client, model):
        examiner = make_examiner(client, model, sdk_options(parameters))
        items = sources.shuffled_across_classes(items, examiner.seed)[:limit]
        examined = run.run(examiner, items, shard or (0, 1), database, concurrency or 4 * replicas)
    click.echo(f"examined {examined:,} images in this run")
    if shard:
        click.echo(f"saved {database}; when all {shard[1]} shards are done, run masklight merge")
    else:
        finish(out, fail_on_clutter)


@click.command()
@click.argument("folders", type=FOLDER, nargs=-1, required=True)
@out_option
@gate_option
def merge(folders: tuple[Path, ...], out: Path, fail_on_clutter: bool) -> None:
    """Join the shards of an audit that lie in FOLDERS, and write its results and report."""
    from masklight_cli.audit import run

    refuse_to_overwrite(out)
    run.merge(folders, out)
    finish(out, fail_on_clutter)


def refuse_to_overwrite(out: Path) -> None:
    from masklight_cli.audit.sources import WHOLE

    for name in ("results.csv", "summary.json", "report.html"):
        if (out / name).exists() and not (out / WHOLE).exists():
            raise click.UsageError(f"{out / name} isn't from an audit that can be resumed; choose another --out")


def finish(out: Path, fail_on_clutter: bool) -> None:
    from masklight_cli.audit.outputs import print_summary, write_outputs

    summary = write_outputs(out)
    print_summary(summary, out)
    if summary["failed"] == summary["images"]:
        raise click.ClickException("every image failed")
    if fail_on_clutter and summary["relies_on_clutter"] is not False:
        raise click.exceptions.Exit(NOT_PASSED)
