from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from masklight_api.options import Metric

from masklight_cli.commands.audit import audit

METHODS = ["auto", "rise", "c-rise", "fast-mfpp"]
METRICS: list[Metric] = ["insertion-deletion", "neutral", "location"]
AUDITED_A_CLASS = 20


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="masklight-demo",
    show_default=True,
    help="The folder for the figure and the audit, and for chips, a scene and models to try the other commands on.",
)
def demo(out: Path) -> None:
    """Explain and score simulated SAR chips through a real server, then a scene, and audit two models."""
    import masklight
    from masklight_api.figures import comparison_figure
    from masklight_cli.demo.samples import (
        DETECTOR,
        FLAWED_MODEL,
        MODEL,
        save_data_set,
        save_model,
        save_samples,
        save_scene,
    )
    from masklight_cli.demo.server import privately_served
    from masklight_cli.demo.simulator import FLAWED_CLASS
    from masklight_cli.printing import print_table, save_figure
    from masklight_cli.scene_printing import print_scene

    if not (out / MODEL.name).exists() and any(
        (out / name).exists()
        for name in ("chips", "regions", "flawed", "tank.png", "scene.tif", "detections.csv", DETECTOR.name)
    ):
        raise click.UsageError(f"{out} holds files that the demo would write over; choose another --out")
    model_file, chips = save_samples(out)
    with privately_served(masklight.load(model_file)) as model:
        click.echo(f"Explaining {len(chips)} simulated chips on {model.info().device}\n")
        results = [
            model.compare(chip.pixels, methods=METHODS, region=chip.regions, metrics=METRICS, baselines=True, seed=seed)
            for seed, chip in enumerate(chips)
        ]

    rows = []
    for chip, by_method in zip(chips, results, strict=True):
        for each in (*by_method.values(), by_method[METHODS[0]].baselines["random"]):
            scores = [
                each.insertion_auc,
                each.deletion_auc,
                each.overall,
                each.neutral,
                each.proportion,
                each.pointing_hit,
            ]
            rows.append([chip.label, each.label, each.name, *scores])
    print_table(
        ["chip", "prediction", "map", "insertion", "deletion", "overall", "neutral", "on target", "peak on target"],
        rows,
    )

    save_figure(comparison_figure(results), out / "demo.png", dpi=90)
    click.echo(f"\nsaved {out / 'demo.png'}\n\nFinding the vehicles in a scene, and explaining each detection\n")
    detector = masklight.load(save_model(DETECTOR, out))
    print_scene(masklight.explain_scene(detector, save_scene(out), out=out / "scene.png"))
    click.echo(f"saved {out / 'scene.png'}\n\nAuditing the model: does it see the vehicle, or the background?\n")
    save_data_set(out, AUDITED_A_CLASS)
    run_audit(model_file, out, "--option=steps=10", "--option=neutral_steps=5")
    click.echo(f"\nAuditing another, whose every {FLAWED_CLASS} stood beside a corner reflector in training\n")
    save_data_set(out / "flawed", AUDITED_A_CLASS, flawed=True)
    run_audit(save_model(FLAWED_MODEL, out / "flawed"), out / "flawed", "--no-maps")
    click.echo(f"\nNext, try\n  masklight explain {out / chips[0].label}.png --model {model_file} --out map.png")


def run_audit(model: Path, folder: Path, *options: str) -> None:
    arguments = [folder / "chips", "--regions", folder / "regions", "--model", model, "--out", folder / "audit"]
    audit.main([*map(str, arguments), *options], standalone_mode=False)
