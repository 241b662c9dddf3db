"""The models and images on which the explainers meet, and each peer's settings there."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.peers import explainers
from benchmarks.support import data

IMAGENET_MEAN, IMAGENET_STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


@dataclass(frozen=True)
class Peer:
    name: str
    explain: Callable
    settings: dict


@dataclass(frozen=True)
class Suite:
    model: Path
    prepare: Callable[[Path], np.ndarray]  # the very tensor that the model takes, which all explainers get
    images: Callable[[int], list[Path]]
    count: int
    rounds: int  # of timing
    steps: int  # of the insertion and deletion curves
    other_fill: str  # one that no explainer samples with
    peers: list[Peer]


def chip(path):
    pixels = np.asarray(Image.open(path).convert("L"), np.float32) / 255
    top, left = ((side - 100) // 2 for side in pixels.shape)
    return np.ascontiguousarray(pixels[None, top : top + 100, left : left + 100])


def photograph(path, side=224):
    resized = Image.open(path).convert("RGB").resize((side, side), Image.Resampling.BILINEAR)
    normalised = (np.asarray(resized, np.float32) / 255 - IMAGENET_MEAN) / IMAGENET_STD
    return np.ascontiguousarray(normalised.transpose(2, 0, 1))


def peers(*, hsic_grid, windows):
    """The settings did best among a few fills and scales on the tuning images."""
    rise = {"masks": 2000, "grid": 8}
    return [
        Peer("xaitk RISE, zero", explainers.xaitk_rise, rise | {"fill": "zero"}),
        Peer("xaitk RISE, blur", explainers.xaitk_rise, rise | {"fill": "blur"}),
        Peer("DIANNA RISE", explainers.dianna_rise, rise),
        Peer("Xplique RISE", explainers.xplique_rise, rise),
        Peer("Xplique HSIC", explainers.xplique_hsic, {"masks": 750, "grid": hsic_grid}),
        Peer("lime", explainers.lime, {"masks": 2000, "fragments": 100}),
        Peer("Captum occlusion", explainers.captum_occlusion, {"windows": windows}),
    ]


def chips(model):
    """Settings are tuned on training chips."""
    images = functools.partial(data.stratified, data.DATA / "mstar/test")
    return Suite(
        data.DATA / f"models/{model}.onnx", chip, images, 100, 7, 100, "clutter", peers(hsic_grid=8, windows=12)
    )


def photographs(model):
    """Settings are tuned on the other half of the photographs."""

    def images(count):
        return data.photographs(None)[1::2][:count]

    return Suite(data.OUT / f"{model}.onnx", photograph, images, 30, 1, 32, "black", peers(hsic_grid=7, windows=5))


SUITES = {name: chips(name) for name in ("mstar_alexnet", "mstar_gapnet")} | {"resnet18": photographs("resnet18")}
