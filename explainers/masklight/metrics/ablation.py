"""What the model makes of an image with each of its regions replaced."""

import numpy as np

from masklight.case import Case
from masklight.errors import InvalidInput
from masklight.fills import grown
from masklight.images.regions import CLUTTER, Regions
from masklight.masks.dense import DenseMasks
from masklight.metrics.protocol import Protocol
from masklight.results import Ablation

ALL_OBJECTS = "objects"


def ablations(case: Case, regions: Regions, protocol: Protocol) -> dict[str, Ablation]:
    """For each object that the model sees, for all of them together, and for the clutter round them."""
    objects = {name: grown(regions.masks[name], case.chip) for name in regions.objects}
    hidden = {name: mask for name, mask in objects.items() if mask.any()}
    if not hidden:
        return {}
    if ALL_OBJECTS in hidden and len(hidden) > 1:
        raise InvalidInput(
            f"region: ablation calls all objects together {ALL_OBJECTS!r}; give that region another name"
        )
    together = np.logical_or.reduce(list(hidden.values()))
    hidden |= {ALL_OBJECTS: together, CLUTTER: ~together}
    replaced = (DenseMasks(~np.stack(list(hidden.values()))), case.fill(protocol.ablation_fill, protocol.fill_settings))
    return {
        name: Ablation(
            score=float(case.target_scores(probabilities)[0]),
            top_class=int(probabilities.argmax()),
            top_label=case.classifier.labels[probabilities.argmax()],
            probabilities=probabilities,
        )
        for name, probabilities in zip(hidden, case.forward([replaced], np.asarray), strict=True)
    }
