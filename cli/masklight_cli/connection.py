"""A command's way to its model: a named server, or a private one in this process."""

import contextlib
import math
import secrets
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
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
    """A client, and the name under which it finds the model. A token keeps the machine's other users out."""
    import masklight
    from masklight_server.server import Server
    from masklight_server.settings import Settings
    from masklight_server.store import Store

    loaded, token = masklight.load(model, device=device, limits=limits), secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder:
        token_file = Path(folder, "token")
        token_file.write_text(token)
        settings = Settings(token_file=token_file, max_calls=1000, max_memory=sys.maxsize, max_batch_seconds=math.inf)
        server = Server(Store({loaded.name: loaded}), loaded.classifier.network.device, limits, settings)
    with server, Client(server.address, token=token, timeout=None) as client:
        yield client, loaded.name


@contextlib.contextmanager
def reach_model(parameters: dict[str, Any]) -> Iterator[tuple[Client, str]]:
    """Takes the values of `model_options` out of `parameters`."""
    model, server, device = (parameters.pop(key) for key in ("model", "server", "device"))
    credentials = {key: parameters.pop(key) for key in ("tls", "ca", "certificate", "key", "token_file")}
    if server:
        for name in LIMITS:
            parameters.pop(f"max_{name}")
        with Client(server, timeout=None, **credentials) as client:
            yield client, model
    else:
        with private_server(model, device, take_limits(parameters)) as reached:
            yield reached


@contextlib.contextmanager
def connect(parameters: dict[str, Any]) -> Iterator[Connection]:
    """Takes the values of `call_options`, and shows a progress bar on a terminal while the block runs."""
    parameters = dict(parameters)
    with contextlib.ExitStack() as stack:
        client, model = stack.enter_context(reach_model(parameters))
        options = _call_options(parameters)
        if sys.stderr.isatty():
            bar = stack.enter_context(tqdm(unit=" images", leave=False, delay=0.2))

            def show(done: int, planned: int) -> None:
                bar.total = planned
                bar.update(done - bar.n)

            options["progress"] = show
        yield Connection(client, model, options)


def _call_options(parameters: dict[str, Any]) -> dict[str, Any]:
    boxes = parameters.pop("boxes")
    if boxes and parameters["region"]:
        raise click.UsageError("give --region or --box, not both")
    return sdk_options(parameters | {"region": parameters["region"] or list(boxes) or None})


def sdk_options(parameters: dict[str, Any]) -> dict[str, Any]:
    """From the values of `method_options`, and any others whose names are the SDK's."""
    names, settings = (parameters.pop(key) for key in ("region_labels", "settings"))
    for name, _ in settings:
        if name in ARGUMENTS:
            raise click.BadParameter(f"{name} is no option of a method or of the metrics", param_hint="--option")
    parameters["region_labels"] = names and dict(enumerate(name.strip() for name in names.split(",")))
    return {key: value for key, value in parameters.items() if value is not None} | dict(settings)
