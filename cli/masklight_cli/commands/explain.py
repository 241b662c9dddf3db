import dataclasses
from pathlib import Path
from typing import Any

import click

from masklight_cli.options import FILE, OUT_FILE, call_options, check_outputs

OF_SCENES = (".tif", ".tiff", ".geojson")


@click.command()
@call_options
@click.option(
    "--method",
    help="auto (the default), rise, c-rise, mfpp, fast-mfpp, d-rise, d-mfpp, occlusion, lime, or a white-box one.",
)
@click.option(
    "--out",
    type=OUT_FILE,
    multiple=True,
    help="Save the map (.npy) or a figure (.png). Of a scene, save the maps (.tif), the detections (.geojson) or a "
    "contact sheet (.png). May be repeated.",
)
@click.option("--standard-error", "errors", type=OUT_FILE, help="Save each pixel's standard error (.npy).")
@click.option("--detections", type=FILE, help="Explain these places of a scene: CSV or GeoJSON.")
@click.option("--crs", metavar="EPSG:CODE", help="The coordinate system of their x and y.")
@click.option(
    "--chip-size", type=click.IntRange(1), help="The side of a scene's chips or tiles. By default the model's."
)
def explain(image: Path, out: tuple[Path, ...], errors: Path | None, as_json: bool, **parameters: Any) -> None:
    """Make a saliency map for IMAGE.

    With --detections, or an --out that ends in .tif or .geojson, IMAGE is a scene, and each detection gets a map.
    """
    of_scene = {key: parameters.pop(key) for key in ("detections", "crs", "chip_size")}
    if any(of_scene.values()) or any(path.suffix.lower() in OF_SCENES for path in out):
        _explain_scene(image, out, as_json, parameters, of_scene | {"standard_error": errors is not None})
    else:
        _explain_image(image, out, errors, as_json, parameters)


def _explain_scene(
    scene: Path, out: tuple[Path, ...], as_json: bool, parameters: dict[str, Any], of_scene: dict[str, Any]
) -> None:
    import masklight
    from masklight_cli import printing, scene_printing
    from masklight_cli.connection import call_keywords, reach_model

    with reach_model(parameters) as model:
        results = masklight.explain_scene(model, scene, out=out, **of_scene | call_keywords(parameters))
    scene_printing.print_problems(results)
    if as_json:
        printing.print_json(list(map(dataclasses.asdict, results)))
        return
    scene_printing.print_scene(results)
    click.echo(f"saved {', '.join(map(str, out))}" if out else "use --out to save a .tif, a .geojson or a .png")


def _explain_image(
    image: Path, out: tuple[Path, ...], errors: Path | None, as_json: bool, parameters: dict[str, Any]
) -> None:
    import numpy as np

    from masklight_api.results import headline
    from masklight_cli import printing
    from masklight_cli.connection import connect

    check_outputs(out, (".npy", ".png"), image, parameters["region"], parameters["segments"])
    check_outputs(
        (errors,) if errors else (),
        (".npy",),
        image,
        parameters["region"],
        parameters["segments"],
        option="--standard-error",
    )
    if errors in out:
        raise click.UsageError("--out and --standard-error name the same file")
    with connect(parameters) as (model, options):
        options["standard_error"] = errors is not None
        result = model.explain(image, target=options.pop("target", None), **options)

    def save_array(path: Path, values: Any) -> None:
        with path.open("wb") as file:  # given a path, NumPy would add .npy to .NPY
            np.save(file, values)

    if errors:
        save_array(errors, result.standard_error)
    for path in out:
        if path.suffix.lower() == ".npy":
            save_array(path, result.saliency)
        else:
            printing.save_figure(result.plot(), path)

    printing.print_warnings(result.warnings)
    if as_json:
        printing.print_json(result.to_dict(maps=False))
        return
    row, column = np.unravel_index(result.saliency.argmax(), result.saliency.shape)
    peak = f"; the peak is at row {row}, column {column}" if result.saliency.max() > 0 else ""
    click.echo(headline(result))
    cost = f"{result.forwards:,} forwards on {result.provenance.device}"
    click.echo(f"{result.method}, {cost}; stability {result.stability:.2f}{peak}")
    if result.ranked:
        printing.print_ranking(result.ranked)
    click.echo(f"saved {', '.join(map(str, out))}" if out else "use --out to save the map (.npy) or a figure (.png)")
