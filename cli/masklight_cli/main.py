"""The entry point."""

from typing import Any

import click

from masklight_cli.commands import audit, compare, demo, evaluate, explain, inspect, serve


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as failure:
            import masklight
            import masklight_client

            if isinstance(failure, masklight.MasklightError | masklight_client.MasklightError | OSError):
                raise click.ClickException(str(failure)) from None
            raise


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="masklight")
def main() -> None:
    """Explain the decisions of ONNX image classifiers, score the explanations, and audit the models."""


for command in (demo.demo, serve.serve, inspect.inspect, explain.explain, evaluate.evaluate, compare.compare):
    main.add_command(command)
main.add_command(audit.audit)
main.add_command(audit.merge)
