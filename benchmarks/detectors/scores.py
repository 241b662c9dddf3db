"""Insertion less deletion of a detection's confidence, under fills that neither explainer samples with."""

import numpy as np
from PIL import Image

from masklight.metrics.neutral import gap_under, gap_under_imputation
from masklight.metrics.options import MetricOptions
from masklight.running.inputs import read_inputs
from masklight.running.runner import Runner
from masklight.running.subject import observe
from masklight_api import Box

NEAR = 112  # pixels


def panel(model, image, target, saliency, other, steps):
    """The mean over ROAD's imputation and a fill made of the `other` image: its clutter, or itself upside down."""
    subject = observe(read_inputs(model.black_box, model.limits, image, [target], {}))
    protocol, runner = MetricOptions(neutral_steps=steps), Runner(subject)
    ranks = protocol.ranks(subject.chip.placement.to_model(saliency))
    if image.ndim == 2:
        other = np.random.default_rng(0).permutation(other.ravel()).reshape(image.shape)
    else:
        other = np.asarray(Image.fromarray(other[::-1]).resize(image.shape[1::-1]))
    fill = read_inputs(model.black_box, model.limits, other, [], {}).chip.tensor
    return (
        gap_under(fill, subject, ranks, protocol, runner) + gap_under_imputation(subject, ranks, protocol, runner)
    ) / 2


def panel_near(model, image, target, saliency, other, steps):
    """In a window round the box. A vehicle is so small a part of a scene that the first step covers all of it."""
    top, left = (min(max(0, (centre - NEAR // 2) // 16 * 16), len(image) - NEAR) for centre in target.box.centre)
    window, own = Box(top, top + NEAR, left, left + NEAR).slices, (target.box.moved(-top, -left), target.class_index)
    return panel(model, image[window], own, saliency[window], other[window], steps)
