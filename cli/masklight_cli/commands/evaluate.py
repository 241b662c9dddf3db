from pathlib import Path
from typing import Any

import click

from masklight_cli.options import FILE, OUT_FILE, call_options, check_outputs, metric_options


@click.command()
@call_options
@click.option("--saliency", type=FILE, help="The map to score. It needs --target.")
@click.option("--method", help="Or the method whose map to score.")
@metric_options
@click.option("--out", type=OUT_FILE, help="Draw the map with its insertion and deletion curves (.png).")
def evaluate(image: Path, saliency: Path | None, out: Path | None, as_json: bool, **parameters: Any) -> None:
    """Score a saliency map of IMAGE."""
    from masklight_cli import printing
    from masklight_cli.connection import connect

    check_outputs((out,) if out else (), (".png",), image, saliency, parameters["region"], parameters["segments"])
    with connect(parameters) as (model, options):
        result = model.evaluate(image, saliency, **options)

    printing.print_warnings(result.warnings)
    if as_json:
        printing.print_json(result.to_dict(maps=False))
    else:
        printing.print_scores([result])
    if out:
        printing.save_figure(result.plot(), out)
