"""Finds a window round each detection in which the detector scores it as it does in the whole image."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from masklight.core.arrays import Floats, Size
from masklight.core.call import reserving
from masklight.core.errors import EndpointUnavailable, Hung, ModelError
from masklight.running.runner import Runner
from masklight.running.subject import Subject
from masklight_api import Box

# Tried in turn: a margin, as a share of the box's longer side, and the grid that the window's edges lie on. Off the
# network's own grid, which is one of these, its cells would fall differently.
WINDOWS = ((0.25, 8), (0.4, 16), (0.7, 32), (1.4, 32))
LARGEST_SHARE = 0.6  # of the image; a larger window gains too little
TOLERANCE = 0.1  # of the log-odds
PROBE_CELLS, PROBE_STREAM = 3, 5


def proved_windows(subject: Subject, runner: Runner, seed: int) -> dict[int, tuple[Box, Subject]]:
    """By the index of each target that has one.

    The proof is that the log-odds agree on the image and on two probes, each of which hides half of every box. Context
    that the detector falls back on only when the object is unclear shows in those.
    """
    spec = subject.black_box.input
    candidates = [list(_windows(each.edges, subject.size, spec.multiple)) for each in subject.detections]
    if spec.height or spec.width or not any(candidates):
        return {}
    with reserving(6 * subject.chip.tensor.nbytes):
        images = np.stack([subject.chip.tensor, *_half_hidden(subject, seed)])
        expected = subject.read_log_odds(np.vstack([subject.outputs, runner.unmasked(images[1:])]))
        proved = {}
        for index, windows in enumerate(candidates):
            for window in windows:
                part = subject.within(window, index)
                try:
                    outputs = runner.for_part(part).unmasked(images[(..., *window.slices)])
                except EndpointUnavailable, Hung:
                    raise
                except ModelError:  # too small for it
                    continue
                if np.abs(part.read_log_odds(outputs)[:, 0] - expected[:, index]).max() <= TOLERANCE:
                    proved[index] = window, replace(part, outputs=outputs[0])
                    break
    return proved


def _windows(edges: Floats, size: Size, multiple: int) -> Iterator[Box]:
    windows = []
    for share, grid in WINDOWS:
        margin, stride = share * (edges[2:] - edges[:2]).max(), max(grid, multiple)
        left, top = (max(0, math.floor((edge - margin) / stride) * stride) for edge in edges[:2])
        right, bottom = (math.ceil((edge + margin) / stride) * stride for edge in edges[2:])
        windows.append(Box(top, min(bottom, size[0]), left, min(right, size[1])))
    return (box for box in dict.fromkeys(windows) if math.prod(box.size) <= LARGEST_SHARE * math.prod(size))


def _half_hidden(subject: Subject, seed: int) -> Floats:
    """A chequerboard over each box, in either phase, shows pixels from anywhere in the image."""
    image = subject.chip.tensor
    rng, probes = np.random.default_rng([seed, PROBE_STREAM]), np.stack([image, image])
    for detection in subject.detections:
        box = (..., *detection.pixels.slices)
        height, width = detection.pixels.size
        squares = np.add.outer(np.arange(height) * PROBE_CELLS // height, np.arange(width) * PROBE_CELLS // width) % 2
        others = image.reshape(len(image), -1).take(rng.integers(image[0].size, size=squares.shape), axis=1)
        for phase, probe in enumerate(probes):
            np.copyto(probe[box], others, where=squares == phase)
    return probes
