"""A command's way to its model: a named server, or a private one in this process."""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click
from tqdm import tqdm

from masklight_cli.options import LIMITS
from masklight_client import Client

if TYPE_CHECKING:
    from masklight import Limits

ARGUMENTS = ("model", "image", "saliency", "maps", "methods", "targets", "progress", "self")


@dataclass(frozen=True)
class Connection:
    client: Client
    model: str
    options: dict[str, Any]  # for the SDK's call


def take_limits(parameters: dict[str, Any]) -> "Limits":
    from masklight import Limits

    given = {name: parameters.pop(f"max_{name}", None) for name in LIMITS}
    return Limits(**{name: value for name, value in given.items() if value})


@contextlib.contextmanager
def private_server(model: str, device: str, limits: "Limits") -> Iterator[tuple[Client, str]]:
    """A client, and the name under which it finds the model."""
    import masklight
    from masklight_server.server import Server
    from masklight_server.store import Store

    loaded = masklight.load(model, device=device, limits=limits)
    with Server(Store({loaded.name: loaded}), limits) as server, Client(server.address) as client:
        yield client, loaded.name


@contextlib.contextmanager
def connect(parameters: dict[str, Any]) -> Iterator[Connection]:
    """Takes the values of `call_options`, and shows a progress bar on a terminal while the block runs."""
    parameters = dict(parameters)
    model, server, device = (parameters.pop(key) for key in ("model", "server", "device"))
    with contextlib.ExitStack() as stack:
        if server:
            client = stack.enter_context(Client(server))
        else:
            client, model = stack.enter_context(private_server(model, device, take_limits(parameters)))
        options = _call_options(parameters)
        if sys.stderr.isatty():
            bar = stack.enter_context(tqdm(unit=" images", leave=False, delay=0.2))

            def show(done: int, planned: int) -> None:
                bar.total = planned
                bar.update(done - bar.n)

            options["progress"] = show
        yield Connection(client, model, options)


def _call_options(parameters: dict[str, Any]) -> dict[str, Any]:
    boxes, names, settings = (parameters.pop(key) for key in ("boxes", "region_labels", "settings"))
    if boxes and parameters["region"]:
        raise click.UsageError("give --region or --box, not both")
    for name, _ in settings:
        if name in ARGUMENTS:
            raise click.BadParameter(f"{name} is no option of a method or of the metrics", param_hint="--option")
    parameters["region"] = parameters["region"] or list(boxes) or None
    parameters["region_labels"] = names and dict(enumerate(name.strip() for name in names.split(",")))
    given = {key: value for key, value in parameters.items() if value is not None and not key.startswith("max_")}
    return given | dict(settings)
