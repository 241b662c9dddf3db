"""Runs a graph on made-up images at load, to learn what it returns and to refuse one that can't be explained."""

import numpy as np

from masklight.arrays import Array, Floats, Size
from masklight.contract.inputs import InputSpec
from masklight.errors import MasklightError, ModelError
from masklight.masks.separable import bilinear_basis
from masklight.runtime.call import current_call
from masklight.runtime.device import Device, Sessions
from masklight.runtime.network import Network, runtime_reason

PROBE_SIDES = (64, 224, 28, 32, 100, 128)  # tried in turn on an input of any size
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


def first_run(device: Device, sessions: Sessions, spec: InputSpec) -> tuple[Size, dict[str, Array]]:
    """A size that the graph accepts, and all its outputs for that size."""
    names, call = [output.name for output in sessions.own.get_outputs()], current_call()

    def run() -> list[Array]:
        outputs: list[Array] = sessions.own.run(names, {spec.name: batch}, call.run_options)
        return outputs

    for size in dict.fromkeys((spec.height or side, spec.width or side) for side in PROBE_SIDES):
        batch = spec.arrange(np.repeat(probe_images(spec, size)[:1], spec.fixed_batch or 1, axis=0))
        try:
            return size, dict(zip(names, call.run(device.workers, run), strict=True))
        except MasklightError:
            raise
        except Exception as failure:  # onnxruntime's errors share no narrower base
            reason = runtime_reason(failure)
    cure = "" if spec.height and spec.width else f"; {ONE_SIZE_CURE}"
    raise ModelError(f"the model fails on a probe image{cure}: {reason}")


def score_images(network: Network, spec: InputSpec, images: Floats) -> Floats:
    """One row of outputs for each of a few images."""

    def score() -> Floats:
        runs = network.runs(np.arange(len(images)), len(images))
        return np.concatenate(
            [network.run(spec.arrange(images[rows])).reshape(len(rows), -1)[:real] for rows, real in runs]
        )

    return current_call().run(network.device.workers, score)


def same_to_rounding(found: Floats, expected: Floats, *, float16: bool) -> bool:
    """`float16` says whether the graph computes in it, whatever type it returns."""
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    tolerance = (1e-2 if float16 or expected.dtype == np.float16 else 1e-4) * scale
    return found.shape == expected.shape and np.allclose(found, expected, 0, tolerance, equal_nan=True)
