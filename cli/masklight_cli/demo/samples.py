"""The demo's models, chips and scene, as files."""

import shutil
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from masklight_cli.demo.simulator import LABELS, METRES_PER_PIXEL, Chip, simulate, simulate_scene, with_flaw

MODEL = Path(__file__).with_name("simulated.onnx")
FLAWED_MODEL = MODEL.with_stem("flawed")  # trained on chips `with_flaw`
DETECTOR = MODEL.with_stem("detector")
SCENE_SIDE, SCENE_VEHICLES = 448, 6
# GeoTIFF's pixel size, tie point and keys. They put the scene in UTM zone 33 north (EPSG:32633), at sea.
PLACE = [
    (33550, "d", 3, (METRES_PER_PIXEL, METRES_PER_PIXEL, 0), True),
    (33922, "d", 6, (0, 0, 0, 500_000, 4_000_000, 0), True),
    (34735, "H", 16, (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, 32633), True),
]


def sample_chips() -> list[Chip]:
    rng = np.random.default_rng(0)
    return [simulate(label, rng) for label in LABELS]


def save_model(model: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for source in (model, model.with_suffix(".toml")):
        shutil.copyfile(source, folder / source.name)
    return folder / model.name


def save_samples(folder: Path) -> tuple[Path, list[Chip]]:
    """Write the model, a chip of each class and its regions. Returns the model's path and the chips."""
    model, chips = save_model(MODEL, folder), sample_chips()
    for chip in chips:
        Image.fromarray(chip.pixels).save(folder / f"{chip.label}.png")
        Image.fromarray(chip.regions).save(folder / f"{chip.label}-regions.png")
    return model, chips


def save_data_set(folder: Path, chips_a_class: int, *, flawed: bool = False) -> None:
    """Class folders under chips/, and the same under regions/."""
    rng = np.random.default_rng(1)
    for label in LABELS:
        for kind in ("chips", "regions"):
            (folder / kind / label).mkdir(parents=True, exist_ok=True)
        for number in range(chips_a_class):
            chip = with_flaw(simulate(label, rng), rng) if flawed else simulate(label, rng)
            Image.fromarray(chip.pixels).save(folder / "chips" / label / f"{number:03}.png")
            Image.fromarray(chip.regions).save(folder / "regions" / label / f"{number:03}.png")


def save_scene(folder: Path) -> Path:
    """As a GeoTIFF, with the vehicles' centres in detections.csv."""
    pixels, vehicles = simulate_scene(SCENE_SIDE, SCENE_VEHICLES, np.random.default_rng(2))
    tifffile.imwrite(folder / "scene.tif", pixels, tile=(256, 256), extratags=PLACE)
    rows = ["{},{},{}".format(*each.box.centre, each.label) for each in vehicles]
    (folder / "detections.csv").write_text("\n".join(["row,column,truth", *rows, ""]), encoding="utf-8")
    return folder / "scene.tif"
