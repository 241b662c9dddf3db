"""The entry point."""

import atexit
import gc
import signal
import sys
import threading
from collections import Counter
from typing import Any

import click

from masklight_cli.commands import audit, compare, demo, diff, evaluate, explain, inspect, serve


def refuse_repeats(command: click.Command, ctx: click.Context, arguments: list[str]) -> None:
    """A later number may override an earlier one. A second model, target or file would be dropped in silence."""
    _, _, given = command.make_parser(ctx).parse_args(list(arguments))
    for option, count in Counter(given).items():
        is_number = isinstance(option.type, click.types.IntParamType | click.types.FloatParamType)
        if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag or is_number):
            cure = "run the command once for each" + (", or join classes with +" if option.name == "target" else "")
            raise click.UsageError(f"{option.opts[0]} is given {count} times, but takes one value; {cure}", ctx)


class Commands(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            refuse_repeats(command, click.Context(command, ctx, name), rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        if threading.current_thread() is threading.main_thread():
            # As a container's first process, a program ignores any signal that it has no handler for.
            previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, previous))
        try:
            return super().invoke(ctx)
        except click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError:
            raise
        except Exception as failure:
            from masklight_api import MasklightError

            if isinstance(failure, MasklightError | OSError):
                raise click.ClickException(str(failure)) from None
            raise


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="masklight")
def main() -> None:
    """Explain the decisions of image classifiers and detectors, score the explanations, and audit the models."""


for command in (demo.demo, serve.serve, inspect.inspect, explain.explain, evaluate.evaluate, compare.compare):
    main.add_command(command)
for command in (audit.audit, audit.merge, audit.report, diff.diff):
    main.add_command(command)


def run() -> None:
    atexit.register(gc.freeze)  # or the exit would spend a tenth of a second on looking for garbage
    main(prog_name="masklight")
