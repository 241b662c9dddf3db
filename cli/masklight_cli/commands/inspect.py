from pathlib import Path
from typing import Any

import click

from masklight_cli.options import DEVICES, FILE, image_options, limit_options


@click.command()
@click.argument("model", type=FILE)
@click.argument("image", type=FILE, required=False)
@image_options
@click.option("--device", type=DEVICES, default="auto")
@click.option("--toml", is_flag=True, help="Print only the starter contract.")
@limit_options
def inspect(model: Path, image: Path | None, device: str, toml: bool, **parameters: Any) -> None:
    """Show how MODEL is read, and a starter contract for it.

    With IMAGE, show its top classes too: a wrong normalisation shows there at once.
    """
    import masklight
    from masklight_cli import inspection
    from masklight_cli.connection import take_limits

    loaded = masklight.load(model, device=device, limits=take_limits(parameters))
    if toml:
        click.echo(inspection.starter_contract(loaded.black_box))
        return
    inspection.print_model(loaded)
    click.echo(f"\nA starter {model.with_suffix('.toml').name}:\n\n{inspection.starter_contract(loaded.black_box)}")
    if image:
        inspection.print_prediction(image, loaded.predict(image, **parameters))
