from pathlib import Path
from typing import Any

import click

from masklight_cli.options import OUT_FILE, call_options, check_outputs


@click.command()
@call_options
@click.option("--method", help="rise, c-rise (the default), mfpp, fast-mfpp, occlusion, lime, or one of the CAMs.")
@click.option("--out", type=OUT_FILE, multiple=True, help="Save the map (.npy) or a figure (.png). May be repeated.")
def explain(image: Path, out: tuple[Path, ...], as_json: bool, **parameters: Any) -> None:
    """Make a saliency map for IMAGE."""
    import numpy as np

    from masklight_cli import printing
    from masklight_cli.connection import connect

    check_outputs(out, (".npy", ".png"), image, parameters["region"])
    with connect(parameters) as connection:
        result = connection.client.explain(
            connection.model, image, target=connection.options.pop("target", None), **connection.options
        )

    for path in out:
        if path.suffix.lower() == ".npy":
            with path.open("wb") as file:
                np.save(file, result.saliency)
        else:
            from masklight_cli import figures, pictures

            picture = pictures.read_picture(image, result.saliency.shape, parameters["window"], parameters["input"])
            figures.save(figures.explanation_figure(picture, result), path)

    printing.print_warnings(result.warnings)
    if as_json:
        printing.print_json(printing.as_plain(result))
        return
    row, column = np.unravel_index(result.saliency.argmax(), result.saliency.shape)
    peak = f"; the peak is at row {row}, column {column}" if result.saliency.max() > 0 else ""
    click.echo(printing.headline(result))
    click.echo(f"{result.method}, {result.forwards:,} forwards on {result.provenance.device}{peak}")
    click.echo(f"saved {', '.join(map(str, out))}" if out else "use --out to save the map (.npy) or a figure (.png)")
