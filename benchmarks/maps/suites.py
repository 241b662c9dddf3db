"""The models and images on which the explainers meet, and each peer's settings there."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import masklight
from benchmarks.maps.peers import Peer
from benchmarks.support import data
from benchmarks.support.inputs import inputs_of
from masklight.methods.auto import AutoOptions
from masklight.perturbations.fills import Fills, FillSettings

BUDGETS = (200, 500, 2000)


@dataclass(frozen=True)
class Case:
    tensor: np.ndarray  # the very one that the model takes, which all explainers get
    target: int
    seed: int
    fill: np.ndarray  # a draw of the default method's, for the peers
    foreign: np.ndarray  # a fill from another image, for the panel


@dataclass(frozen=True)
class Suite:
    path: Path
    images: Callable[[int], list[Path]]
    foreign: Callable
    count: int
    rounds: int  # of timing
    our_masks: tuple[int, ...]
    peers: list[Peer]

    @functools.cached_property
    def model(self):
        return masklight.load(self.path, device="cpu")

    def cases(self, count):
        images = self.images(count + 1)
        return [self._case(image, other) for image, other in itertools.pairwise(images)]

    def _case(self, image, other):
        inputs, seed = inputs_of(self.model, image), data.seed_of(image)
        fill = draw(inputs, AutoOptions().resolved(inputs).fill, seed)
        foreign = self.foreign(self.model, image, other)
        return Case(inputs.chip.tensor, self.model.predict(image).target, seed, fill, foreign)


def draw(inputs, fill, seed=0):
    return Fills(inputs.chip, inputs.black_box.input, inputs.regions).one(fill, FillSettings(seed=seed))


def foreign_clutter(model, chip, other):
    """The other chip, which is of another class, without its vehicle and at this chip's level."""
    regions = data.DATA / "mstar/test_regions"
    own, foreign = (
        draw(inputs_of(model, each, region=data.region_of(each, regions)), "clutter") for each in (chip, other)
    )
    return foreign * (np.median(own) / np.median(foreign))


def foreign_photograph(model, _, other):
    return inputs_of(model, other).chip.tensor


def sampling(name, function, **settings):
    return [Peer(name, function, settings | {"masks": masks}) for masks in BUDGETS]


def occlusions(*windows):
    return [Peer("Captum occlusion", "captum_occlusion", {"windows": each}) for each in windows]


def chips(model):
    """Settings are tuned on training chips."""
    peers = [
        *sampling("xaitk RISE", "xaitk_rise", grid=8),
        *sampling("Xplique RISE", "xplique_rise", grid=8),
        *sampling("Xplique HSIC", "xplique_hsic", grid=8),
        *sampling("lime", "lime", n_segments=100, compactness=0.15, sigma=1.25),
        *sampling("lime by shade", "lime", n_segments=60, compactness=0.03, sigma=0.7, enforce_connectivity=False),
        *occlusions(5, 8, 16),
        Peer("DIANNA RISE", "dianna_rise", {"masks": 2000, "grid": 8}),
    ]
    images = functools.partial(data.stratified, data.DATA / "mstar/test")
    return Suite(data.DATA / f"models/{model}.onnx", images, foreign_clutter, 60, 3, (40, 72, 128, 216), peers)


def photographs(model):
    """Settings are tuned on the other half of the photographs. The slower RISEs are left out."""

    def images(count):
        return data.photographs(None)[1::2][:count]

    peers = [
        *sampling("xaitk RISE", "xaitk_rise", grid=8),
        *sampling("Xplique HSIC", "xplique_hsic", grid=7),
        *sampling("lime", "lime", n_segments=100, compactness=10, sigma=1),
        *occlusions(5, 8),
    ]
    return Suite(data.OUT / f"{model}.onnx", images, foreign_photograph, 14, 1, (72, 128, 199, 216), peers)


SUITES = {name: chips(name) for name in ("mstar_alexnet", "mstar_gapnet")} | {"resnet18": photographs("resnet18")}
