"""Masks that are found by gradient descent: meaningful and extremal perturbation."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from masklight.core.arrays import Floats, Size
from masklight.methods.autograd.passes import Passes, finite, logit_of
from masklight.objectives.base import Objective
from masklight.objectives.contrast import Contrast

# Meaningful perturbation's weights: the paper's 1e-4 and 1e-2, for means rather than sums over its 28×28 cells.
OF_AREA, OF_VARIATION, VARIATION_POWER, JITTER = 1e-4 * 28**2, 1e-2 * 28**2, 3, 4 / 224
# Extremal perturbation's.
AREA_WEIGHT, LOGIT_DECAY, AREA_SLACK = 3, 1e-5, 1.05  # the decay is over a whole run in which the area stays too large
HAZE = 0.3  # the weight of the cells' mean; the paper's squares alone leave a haze over the rest of the image
REACH, SHARPNESS = 3, 20  # a cell's blob reaches so many cells; the smooth maximum's 1 / T


def meaningful(
    passes: Passes, target: Objective, fill: Floats, grid: Size, iterations: int, seed: int, *, exclusive: bool
) -> Floats:
    """Fong and Vedaldi, 2017: the smallest smooth part whose deletion takes the target's probability away."""
    size, hidden = passes.image.shape[1:], passes.image.new_tensor(fill)
    deleted = passes.image.new_full((1, 1, *grid), 0.5)
    optimiser, rng = torch.optim.Adam([deleted], lr=0.1), np.random.default_rng(seed)

    def loss(deleted: Any) -> Any:
        image = torch.lerp(passes.image, hidden, _enlarged(deleted, size))
        # The image shifts a little at each step, so that the mask can't exploit single pixels.
        shifts = [int(rng.integers(-reach, reach + 1)) for reach in (round(JITTER * side / 2) for side in size)]
        variation = sum(deleted.diff(dim=axis).abs().pow(VARIATION_POWER).sum() for axis in (2, 3)) / deleted.numel()
        probability = _probability(target, passes.logits(image.roll(shifts, (1, 2))), exclusive=exclusive)
        return probability + OF_AREA * deleted.mean() + OF_VARIATION * variation

    for _ in range(iterations):
        passes.run(functools.partial(_step, optimiser, deleted, loss))
    return finite(_enlarged(deleted, size)[0])


def extremal(passes: Passes, target: Objective, fill: Floats, grid: Size, iterations: int, area: float) -> Floats:
    """Fong, Patrick and Vedaldi, 2019: the smooth part of a given area that, kept alone, gives the highest logit."""
    size, hidden = passes.image.shape[1:], passes.image.new_tensor(fill)
    cells, smooth = passes.image.new_ones((1, 1, *grid)), _smooth_maximum(passes.image)
    optimiser = torch.optim.SGD([cells], lr=1, momentum=0.9, dampening=0.9)
    wanted = (torch.arange(cells.numel(), device=cells.device) >= cells.numel() * (1 - area)).float()
    weight = 1.0

    def loss(cells: Any) -> Any:
        nonlocal weight
        mask = smooth(cells)
        # Logits differ in scale from model to model, so theirs gives way until the area holds.
        if (mask > 0.5).float().mean() > AREA_SLACK * area:
            weight *= LOGIT_DECAY ** (1 / iterations)
        logit = logit_of(target, passes.logits(torch.lerp(hidden, passes.image, _enlarged(mask, size))))
        return (
            AREA_WEIGHT * (mask.flatten().sort().values - wanted).square().mean() + HAZE * cells.mean() - weight * logit
        )

    for _ in range(iterations):
        passes.run(functools.partial(_step, optimiser, cells, loss))
    return finite(_enlarged(smooth(cells), size)[0])


def _step(optimiser: Any, cells: Any, loss: Callable[[Any], Any]) -> None:
    """Only the mask's gradient is asked for, so that the model's weights gather none."""
    leaf = cells.detach().requires_grad_()
    (cells.grad,) = torch.autograd.grad(loss(leaf), leaf)
    optimiser.step()
    cells.clamp_(0, 1)


def _enlarged(mask: Any, size: Size) -> Any:
    return functional.interpolate(mask, size, mode="bilinear")[0]


def _probability(target: Objective, logits: Any, *, exclusive: bool) -> Any:
    """Against a rival, the target's share of the two."""
    if exclusive and len(logits) > 1 and not isinstance(target, Contrast):
        return logits.softmax(0)[list(target.classes)].sum()
    return logit_of(target, logits).sigmoid()


def _smooth_maximum(like: Any) -> Callable[[Any], Any]:
    """The paper's max-convolution: a cell that is on raises a flat-topped blob, so a mask is smooth yet reaches 1."""
    steps = torch.arange(-REACH - 1.0, REACH + 2)
    kernel = torch.exp(-2 * (torch.hypot(steps[:, None], steps) / REACH - 0.5).clamp(min=0) ** 2).to(like)

    def smooth(cells: Any) -> Any:
        around = functional.unfold(functional.pad(cells, 4 * [REACH + 1], "replicate"), len(steps))
        blobs = kernel.reshape(-1, 1) * around
        return (blobs * (SHARPNESS * blobs).softmax(1)).sum(1).reshape(cells.shape)

    return smooth
