"""Arguments and options that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
DEVICES = click.Choice(["auto", "cpu", "cuda"], case_sensitive=False)
FILLS = "zero, black, blur, speckle, clutter, ground or cloud"
LIMITS = {
    "pixels": "The most pixels in an image, and in all maps of one answer.",
    "bytes": "The most bytes in a file or array.",
    "masks": "The most masks for a map.",
    "targets": "The most targets, maps or methods in a call.",
}


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def parse_box(text: str) -> dict[str, int]:
    from masklight_api import box  # brings NumPy, which --help can do without

    return box.parse_box(text)


def parse_setting(text: str) -> tuple[str, Any]:
    """The library converts text to each option's own type, so only lists need reading here."""
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"{text!r} isn't NAME=VALUE, such as grid=10")
    name = name.strip().replace("-", "_")
    return name, json.loads(value) if value.startswith("[") else value.split(",") if "," in value else value


def check_outputs(
    outputs: tuple[Path, ...], suffixes: tuple[str, ...], *inputs: Path | str | None, option: str = "--out"
) -> None:
    """Before the work, so that none is wasted and no input is overwritten."""
    for out in outputs:
        if out.suffix.lower() not in suffixes:
            raise click.BadParameter(f"{out} must end in {' or '.join(suffixes)}", param_hint=option)
        if out.exists() and any(source and Path(source).exists() and out.samefile(source) for source in inputs):
            raise click.BadParameter(f"{out} is an input, and would be overwritten", param_hint=option)
        out.parent.mkdir(parents=True, exist_ok=True)


limit_options = together(
    *(
        click.option(f"--max-{name}", type=click.IntRange(1), envvar=f"MASKLIGHT_MAX_{name.upper()}", help=help)
        for name, help in LIMITS.items()
    )
)

image_options = together(
    click.option("--input", help="What the image holds: pixels, radar or model."),
    click.option("--window", type=parse_box, metavar="R0:R1,C0:C1", help="The chip to take out of a larger scene."),
)

model_options = together(
    click.option("--model", required=True, help="An .onnx file, an endpoint's .toml, or with --server a name."),
    click.option("--server", metavar="HOST:PORT,...", help="Call these replicas, rather than load the model here."),
    click.option("--tls", is_flag=True, help="Use TLS, and trust the system's authorities."),
    click.option("--ca", type=FILE, help="Use TLS, and trust this authority."),
    click.option("--certificate", type=FILE, help="The client's certificate, for mutual TLS."),
    click.option("--key", type=FILE, help="Its key."),
    click.option("--token-file", type=FILE, help="A file that holds the bearer token."),
    click.option("--device", type=DEVICES, default="auto", help="Without --server, as are the limits."),
    limit_options,
)

method_options = together(
    click.option("--masks", type=int, help="How many masked images to score."),
    click.option("--min-stability", type=float, help="Or stop once the map's stability reaches this, such as 0.95."),
    click.option("--fill", help=f"What masks show: {FILLS}."),
    click.option("--seed", type=click.IntRange(0), help="The same seed gives the same map. By default 0."),
    click.option("--estimator", help="centred, or paper for the formula as printed."),
    click.option(
        "-o",
        "--option",
        "settings",
        type=parse_setting,
        multiple=True,
        metavar="NAME=VALUE",
        help="Any other option of a method or of the metrics, such as grid=10 or levels=50,200.",
    ),
    click.option("--region-labels", metavar="NAME,...", help="The names of a label image's values, from 0."),
)

call_options = together(
    click.argument("image", type=FILE),
    model_options,
    image_options,
    click.option("--target", help="A label or index, or several joined by +. By default the top class."),
    click.option("--versus", help="Explain why the target rather than this class."),
    click.option("--segments", metavar="FILE|scatterers", help="Rank a label image's segments, or the scatterers."),
    method_options,
    click.option("--region", type=FILE, help="Where the objects are: a mask, a label image or VOC XML."),
    click.option(
        "--box", "boxes", type=parse_box, multiple=True, metavar="R0:R1,C0:C1", help="Or boxes round the target."
    ),
    click.option("--segment", is_flag=True, help="Or find the vehicle and its shadow in a SAR chip."),
    click.option("--time-budget", type=float, metavar="SECONDS", help="Take the best map within this time."),
    click.option("--timeout", type=float, metavar="SECONDS", help="Give up after this time."),
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
)

metric_options = together(
    click.option("--steps", type=int, help="Steps of insertion and deletion. By default 100."),
    click.option("--insertion-fill", help="What insertion starts from. By default blur."),
    click.option("--deletion-fill", help="What deletion ends at. By default zero."),
    click.option("--tolerance", type=float, help="How far from the region a peak still hits, in pixels."),
    click.option("--neutral", is_flag=True, help="Also score under fills that no method samples with."),
    click.option("--baselines", is_flag=True, help="Also score three maps that ignore the model."),
)
