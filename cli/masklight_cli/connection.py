"""A command's way to its model: loaded in this process, or on a server."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, get_args

import click

from masklight_api import Explainer
from masklight_api.options import Metric
from masklight_cli.options import LIMITS

if TYPE_CHECKING:
    from masklight import Limits

# Of the calls themselves, so `--option` can't stand in for them.
ARGUMENTS = (
    *("self", "model", "image", "saliency", "maps", "methods", "targets", "progress", "job"),
    *("images", "out", "labels", "regions", "limit", "shard", "concurrency", "progress_bar", "gate", "group_by"),
    *("fork", "scene", "detections", "crs", "chip_size"),
)


def take_limits(parameters: dict[str, Any]) -> Limits:
    from masklight_server.limits import FlagLimits

    given = {name: parameters.pop(f"max_{name}", None) for name in LIMITS}
    return FlagLimits(**{name: value for name, value in given.items() if value})


@contextlib.contextmanager
def reach_model(parameters: dict[str, Any]) -> Iterator[Explainer]:
    """Takes the values of `model_options` out of `parameters`."""
    model, server, device = (parameters.pop(key) for key in ("model", "server", "device"))
    credentials = {key: parameters.pop(key) for key in ("tls", "ca", "certificate", "key", "token_file")}
    if server:
        from masklight_client import Client

        for name in LIMITS:
            parameters.pop(f"max_{name}")
        with Client(server, timeout=None, **credentials) as client:
            yield client.model(model)
    else:
        import masklight

        yield masklight.load(model, device=device, limits=take_limits(parameters))


@contextlib.contextmanager
def connect(parameters: dict[str, Any]) -> Iterator[tuple[Explainer, dict[str, Any]]]:
    """The model and the options that `call_options` name. A terminal shows a progress bar while the block runs."""
    parameters = dict(parameters)
    with contextlib.ExitStack() as stack:
        model = stack.enter_context(reach_model(parameters))
        options = call_keywords(parameters)
        if sys.stderr.isatty():
            from tqdm import tqdm

            bar = stack.enter_context(tqdm(unit=" images", leave=False, delay=0.2))

            def show(done: int, planned: int) -> None:
                bar.total = planned
                bar.update(done - bar.n)

            options["progress"] = show
        yield model, options


def call_keywords(parameters: dict[str, Any]) -> dict[str, Any]:
    boxes = parameters.pop("boxes")
    if boxes and parameters["region"]:
        raise click.UsageError("give --region or --box, not both")
    if parameters.pop("neutral", False):
        parameters["metrics"] = get_args(Metric)
    return keywords(parameters | {"region": parameters["region"] or list(boxes) or None})


def keywords(parameters: dict[str, Any]) -> dict[str, Any]:
    """From the values of `method_options`, and any others whose names are those of the calls."""
    names, settings = (parameters.pop(key) for key in ("region_labels", "settings"))
    for name, _ in settings:
        if name in ARGUMENTS:
            raise click.BadParameter(f"{name} is no option of a method or of the metrics", param_hint="--option")
    parameters["region_labels"] = names and dict(enumerate(name.strip() for name in names.split(",")))
    return {key: value for key, value in parameters.items() if value is not None} | dict(settings)
