import os
import tomllib
from importlib.resources import files

import numpy as np
import pytest

from masklight_cli.demo.simulator import CLUTTER, LABELS, SHADOW, TARGET, Chip, simulate

DEMO = files("masklight_cli.demo")


def chips(labels: tuple[str, ...], seed: int = 2024) -> list[Chip]:
    """The default seed differs from the one the shipped model was trained with."""
    rng = np.random.default_rng(seed)
    return [simulate(label, rng) for label in labels]


def classify(images: list[np.ndarray]) -> np.ndarray:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # must precede the import
    import onnxruntime

    session = onnxruntime.InferenceSession((DEMO / "simulated.onnx").read_bytes(), providers=["CPUExecutionProvider"])
    (logits,) = session.run(["logits"], {"image": np.stack(images)[:, None].astype(np.float32) / 255})
    return np.array(LABELS)[logits.argmax(axis=1)]


def test_a_seed_fixes_the_chip() -> None:
    first, again, other = (simulate("tank", np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert first.pixels.shape == first.regions.shape == (64, 64)
    assert first.pixels.dtype == first.regions.dtype == np.uint8
    assert np.array_equal(first.pixels, again.pixels)
    assert np.array_equal(first.regions, again.regions)
    assert not np.array_equal(first.pixels, other.pixels)


def test_an_unknown_label_is_refused_with_the_choices() -> None:
    with pytest.raises(ValueError, match=r"'boat'.*tank"):
        simulate("boat", np.random.default_rng(0))


def test_target_is_brighter_and_shadow_darker_than_clutter() -> None:
    for chip in chips(LABELS * 10):
        clutter = chip.pixels[chip.regions == CLUTTER].mean()
        assert chip.pixels[chip.regions == TARGET].mean() > 1.5 * clutter
        assert chip.pixels[chip.regions == SHADOW].mean() < 0.7 * clutter


def test_shadow_lies_down_range_of_the_target() -> None:
    for chip in chips(LABELS * 10):
        target, shadow = chip.regions == TARGET, chip.regions == SHADOW
        assert np.array_equal(target.any(axis=0), shadow.any(axis=0))
        for column in np.flatnonzero(target.any(axis=0)):
            assert np.flatnonzero(shadow[:, column]).max() == np.flatnonzero(target[:, column]).min() - 1


def test_clutter_is_the_same_whatever_the_class() -> None:
    margins = np.stack([simulate(label, np.random.default_rng(1)).pixels[:, :8] for label in LABELS])
    assert (margins == margins[0]).all()


def test_shipped_settings_list_the_labels_in_order() -> None:
    settings = tomllib.loads((DEMO / "simulated.toml").read_text(encoding="utf-8"))
    assert settings == {"labels": list(LABELS), "output": "logits", "fit": "center-crop"}


def test_shipped_model_classes_fresh_chips() -> None:
    labels = LABELS * 50
    assert np.mean(classify([chip.pixels for chip in chips(labels)]) == labels) >= 0.95


def test_shipped_model_relies_on_the_vehicle() -> None:
    labels = LABELS * 50
    fresh = chips(labels)

    def accuracy_without(region: int) -> float:
        erased = [np.where(chip.regions == region, np.median(chip.pixels), chip.pixels) for chip in fresh]
        return float(np.mean(classify(erased) == labels))

    assert accuracy_without(TARGET) < 0.6
    assert accuracy_without(SHADOW) > 0.9
    assert accuracy_without(CLUTTER) > 0.9
