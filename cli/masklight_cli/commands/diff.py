from pathlib import Path

import click

from masklight_cli.options import FOLDER


@click.command()
@click.argument("first", type=FOLDER)
@click.argument("second", type=FOLDER)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, with every image that flipped.")
def diff(first: Path, second: Path, as_json: bool) -> None:
    """Show what changed from the audit in FIRST to that in SECOND, which must be of the same images."""
    import masklight
    from masklight_cli.audit_printing import print_diff
    from masklight_cli.printing import print_json

    (print_json if as_json else print_diff)(masklight.diff(first, second))
