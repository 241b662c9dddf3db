from pathlib import Path
from typing import Any

import click

from masklight_cli.options import OUT_FILE, call_options, check_outputs, metric_options

USUAL_METHODS = ("auto", "rise", "c-rise", "fast-mfpp", "occlusion", "lime", "grad-cam")


@click.command()
@call_options
@click.option(
    "--method",
    "--methods",
    "methods",
    multiple=True,
    help=f"Repeat it, or join names with commas. By default those that apply of {', '.join(USUAL_METHODS)}.",
)
@metric_options
@click.option("--out", type=OUT_FILE, help="Where to draw the maps (.png). By default IMAGE's stem + -compare.png.")
def compare(image: Path, methods: tuple[str, ...], out: Path | None, as_json: bool, **parameters: Any) -> None:
    """Draw several methods' maps of IMAGE side by side, with their scores."""
    from masklight_cli import printing
    from masklight_cli.connection import connect

    out = out or Path(f"{image.stem}-compare.png")
    check_outputs((out,), (".png",), image, parameters["region"], parameters["segments"])
    with connect(parameters) as (model, options):
        names = [name.strip() for joined in methods for name in joined.split(",")]
        if not names:
            unavailable = {method.name for method in model.info().methods if method.unavailable}
            names = [name for name in USUAL_METHODS if name not in unavailable]
        results = model.compare(image, methods=names, **options)

    printing.save_figure(results.plot(), out)
    printing.print_warnings(f"{name}: {warning}" for name, result in results.items() for warning in result.warnings)
    if as_json:
        printing.print_json(results.to_dict(maps=False))
    else:
        printing.print_scores(list(results.values()))
        click.echo(f"\nsaved {out}")
