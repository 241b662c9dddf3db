"""The detectors and their images. `auto` was tuned on other images than those that score it."""

import runpy

import numpy as np
from PIL import Image

import masklight
from benchmarks.support import data

FOLDER = data.DATA / "detectors"
NAMES = ("mstar_detector", "yolox_nano")
SURE, MOST_TARGETS = 0.5, 6


def cases(name, count, *, tuning=False):
    """The model, and uint8 images with the detections to explain."""
    model = masklight.load(FOLDER / f"{name}.onnx", device="cpu")
    found = []
    for image in _mosaics(tuning) if name == "mstar_detector" else _photographs(tuning):
        if targets := [each for each in model.predict(image).detections if each.score > SURE][:MOST_TARGETS]:
            found.append((image, targets))
        if len(found) == count:
            break
    return model, found


def _mosaics(tuning):
    """Four vehicles in 320×320 pixels, by the script that lies with the data."""
    script, rng = runpy.run_path(str(FOLDER / "scenes.py")), np.random.default_rng(int(tuning))
    pool = script["chips"]("train" if tuning else "test", 10)
    while True:
        yield (255 * script["scene"](pool, 320, 4, rng)[0]).round().astype(np.uint8)


def _photographs(tuning):
    """At the model's own scale, so that the peer masks no more pixels than it must."""
    for path in data.photographs(100)[int(tuning) :: 2]:
        (image := Image.open(path).convert("RGB")).thumbnail((416, 416))
        yield np.asarray(image)
