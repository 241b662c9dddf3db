"""The demo's model and chips, as files."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from masklight_cli.demo.simulator import LABELS, Chip, simulate, with_flaw

MODEL = Path(__file__).with_name("simulated.onnx")
FLAWED_MODEL = MODEL.with_stem("flawed")  # trained on chips `with_flaw`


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
