"""What the model makes of an image with each of its regions replaced."""

from math import prod

import numpy as np

from masklight.core.arrays import Booleans, Floats
from masklight.core.call import reserving
from masklight.core.errors import InvalidInput
from masklight.images.chip import Chip
from masklight.images.morphology import grown
from masklight.images.regions import CLUTTER, Regions
from masklight.metrics.options import MetricOptions
from masklight.perturbations.dense import DenseMasks
from masklight.perturbations.fills import MARGIN, NoClutter, in_model_pixels
from masklight.running.runner import Runner
from masklight.running.subject import Subject
from masklight_api import Ablation

ALL_OBJECTS = "objects"


def ablations(subject: Subject, regions: Regions, protocol: MetricOptions, runner: Runner) -> dict[str, Ablation]:
    """For each object that the model sees, for all of them together, and for the clutter round them."""
    with reserving(4 * (len(regions.masks) + 2) * prod(subject.size)):
        hidden = hidden_pixels(subject.chip, regions)
        if not hidden:
            return {}
        masks = DenseMasks(~np.stack(list(hidden.values())))
    replaced = (masks, subject.fills.one(protocol.ablation_fill, protocol.fill_settings))

    def read(outputs: Floats) -> Floats:
        classes = subject.named_targets[0].class_probabilities(outputs)
        return np.hstack([subject.read_target_probabilities(outputs), classes])

    return {
        name: Ablation(float(row[0]), int(row[1:].argmax()), subject.black_box.labels[row[1:].argmax()], row[1:])
        for name, row in zip(hidden, runner.masked([replaced], read), strict=True)
    }


def no_ablations(reason: NoClutter) -> str:
    return f"there are no ablations: {str(reason).removeprefix('fill: ')} as ablation_fill"


def hidden_pixels(chip: Chip, regions: Regions) -> dict[str, Booleans]:
    """An object's margin spares the other objects, or hiding a shadow would hide the hull beside it."""
    objects = {name: in_model_pixels(regions.masks[name], chip) for name in regions.objects}
    objects = {name: mask for name, mask in objects.items() if mask.any()}
    if not objects:
        return {}
    if ALL_OBJECTS in objects and len(objects) > 1:
        raise InvalidInput(
            f"region: ablation calls all objects together {ALL_OBJECTS!r}; give that region another name"
        )
    occupied = np.logical_or.reduce(list(objects.values()))
    hidden = {name: mask | (grown(mask, MARGIN) & ~occupied) for name, mask in objects.items()}
    together = np.logical_or.reduce(list(hidden.values()))
    return hidden | {ALL_OBJECTS: together, CLUTTER: ~together}
