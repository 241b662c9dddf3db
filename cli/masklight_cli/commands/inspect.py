from pathlib import Path
from typing import Any

import click

from masklight_cli.options import DEVICES, FILE, OUT_FILE, check_outputs, image_options, limit_options


@click.command()
@click.argument("model", type=FILE)
@click.argument("image", type=FILE, required=False)
@image_options
@click.option("--device", type=DEVICES, default="auto")
@click.option("--toml", is_flag=True, help="Print only the starter contract.")
@click.option("--out", type=OUT_FILE, help="Save a figure (.png) of what the model makes of IMAGE.")
@limit_options
def inspect(model: Path, image: Path | None, device: str, toml: bool, out: Path | None, **parameters: Any) -> None:
    """Show how MODEL is read, and a starter contract for it.

    With IMAGE, show its top classes or its detections too: a wrong contract shows there at once.
    """
    import masklight
    from masklight_cli import inspection
    from masklight_cli.connection import take_limits
    from masklight_cli.printing import save_figure

    if out and (toml or not image):
        raise click.UsageError("--out draws the prediction for an IMAGE; give one, and leave --toml out")
    check_outputs((out,) if out else (), (".png",), image)
    loaded = masklight.load(model, device=device, limits=take_limits(parameters))
    if toml:
        click.echo(inspection.starter_contract(loaded.black_box))
        return
    inspection.print_model(loaded)
    click.echo(f"\nA starter {model.with_suffix('.toml').name}:\n\n{inspection.starter_contract(loaded.black_box)}")
    if image:
        inspection.print_prediction(image, prediction := loaded.predict(image, **parameters))
        if out:
            save_figure(prediction.plot(), out)
            click.echo(f"saved {out}")
        elif prediction.detections:
            click.echo("use --out to draw them (.png), and check that the boxes lie on their objects")
