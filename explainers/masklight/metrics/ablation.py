"""What the model makes of an image with each of its regions replaced."""

from math import prod

import numpy as np

from masklight.arrays import Booleans
from masklight.case import Case
from masklight.errors import InvalidInput
from masklight.fills import grown, in_model_pixels
from masklight.images.regions import CLUTTER, Regions
from masklight.masks.dense import DenseMasks
from masklight.metrics.protocol import Protocol
from masklight.results import Ablation
from masklight.runtime.call import reserving

ALL_OBJECTS = "objects"


def ablations(case: Case, regions: Regions, protocol: Protocol) -> dict[str, Ablation]:
    """For each object that the model sees, for all of them together, and for the clutter round them."""
    with reserving(4 * (len(regions.masks) + 2) * prod(case.size)):
        hidden = _hidden_pixels(case, regions)
        if not hidden:
            return {}
        masks = DenseMasks(~np.stack(list(hidden.values())))
    replaced = (masks, case.fill(protocol.ablation_fill, protocol.fill_settings))
    return {
        name: Ablation(
            score=float(case.target_scores(probabilities)[0]),
            top_class=int(probabilities.argmax()),
            top_label=case.classifier.labels[probabilities.argmax()],
            probabilities=probabilities,
        )
        for name, probabilities in zip(hidden, case.forward([replaced], case.read_probabilities), strict=True)
    }


def _hidden_pixels(case: Case, regions: Regions) -> dict[str, Booleans]:
    """An object's margin spares the other objects, or hiding a shadow would hide the hull beside it."""
    objects = {name: in_model_pixels(regions.masks[name], case.chip) for name in regions.objects}
    objects = {name: mask for name, mask in objects.items() if mask.any()}
    if not objects:
        return {}
    if ALL_OBJECTS in objects and len(objects) > 1:
        raise InvalidInput(
            f"region: ablation calls all objects together {ALL_OBJECTS!r}; give that region another name"
        )
    occupied = np.logical_or.reduce(list(objects.values()))
    hidden = {name: mask | (grown(mask) & ~occupied) for name, mask in objects.items()}
    return hidden | {ALL_OBJECTS: grown(occupied), CLUTTER: ~grown(occupied)}
