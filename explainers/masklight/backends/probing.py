"""Runs a model on made-up images at load, to learn what it returns and to refuse one that can't be explained."""

import functools
from collections.abc import Callable

import numpy as np

from masklight.backends.network import Network
from masklight.contract.inputs import InputSpec
from masklight.core.arrays import Array, Floats, Size
from masklight.core.call import checkpoint, current_call
from masklight.core.errors import EndpointUnavailable, Hung, ModelError
from masklight.core.workers import Workers
from masklight.devices.failures import runtime_reason
from masklight.perturbations.separable import bilinear_basis

PROBE_SIDES = (64, 224, 28, 32, 100, 128)  # tried in turn on an input of any size
NOTHING_DETECTED = "one image at a time: probe images have no detections, by which a batch could be checked"
ONE_SIZE_CURE = "if it takes one size only, set size = [height, width] and fit in its contract"


def probe_images(spec: InputSpec, size: Size) -> Floats:
    """Five images that differ in brightness and in structure, from blobs to noise."""
    rng = np.random.default_rng(0)
    images = []
    for cells, brightness in ((4, 1), (2, 0.1), (8, 0.5), (16, 1), (64, 1)):
        grid = rng.random((spec.channels, cells, cells), np.float32)
        images.append(
            spec.normalise(brightness * bilinear_basis(cells, size[0]) @ grid @ bilinear_basis(cells, size[1]).T)
        )
    return np.stack(images)


def first_run[Outputs](workers: Workers, spec: InputSpec, run: Callable[[Array], Outputs]) -> tuple[Size, Outputs]:
    """A size that the model accepts, and what it returns for that size."""
    for size in dict.fromkeys((spec.height or side, spec.width or side) for side in PROBE_SIDES):
        batch = spec.arrange(np.repeat(probe_images(spec, size)[:1], spec.fixed_batch or 1, axis=0))
        try:
            return size, current_call().run(workers, functools.partial(run, batch))
        except EndpointUnavailable, Hung:
            raise
        except Exception as failure:  # onnxruntime's errors share no narrower base
            checkpoint()
            last = failure
    cure = "" if spec.height and spec.width else f"; {ONE_SIZE_CURE}"
    raise ModelError(f"the model fails on a probe image{cure}: {runtime_reason(last)}") from last


def repeatable_scores(network: Network, spec: InputSpec, images: Floats, *, float16: bool) -> Floats:
    expected, again = (score_images(network, spec, images) for _ in range(2))
    if not same_to_rounding(again, expected, float16=float16):
        raise ModelError(
            "the model is random: the same image scores differently from run to run, so a map would show that noise; "
            "run or export it in evaluation mode, without dropout or sampling"
        )
    return expected


def score_images(network: Network, spec: InputSpec, images: Floats) -> Floats:
    """One row of outputs for each of a few images."""

    def score() -> Floats:
        runs = network.runs(np.arange(len(images)), min(len(images), network.batch_size(1, 1)))
        return np.concatenate(
            [network.run(spec.arrange(images[rows])).reshape(len(rows), -1)[:real] for rows, real in runs]
        )

    return current_call().run(network.workers, score)


def same_to_rounding(found: Floats, expected: Floats, *, float16: bool) -> bool:
    """`float16` says whether the model computes in it, whatever type it returns."""
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    tolerance = (1e-2 if float16 or expected.dtype == np.float16 else 1e-4) * scale
    return found.shape == expected.shape and np.allclose(found, expected, 0, tolerance, equal_nan=True)
