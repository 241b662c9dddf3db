"""One image before one model: its inputs, and what the model makes of it unmasked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from masklight.core.arrays import Floats
from masklight.core.errors import InvalidInput
from masklight.images.regions import Regions
from masklight.objectives import resolve_target
from masklight.objectives.base import Objective
from masklight.objectives.contrast import contrast
from masklight.objectives.detection import InBox
from masklight.perturbations.fills import Fills, in_model_pixels
from masklight.running.detections import settled
from masklight.running.inputs import Inputs
from masklight.running.runner import Runner
from masklight_api import Box


@dataclass(frozen=True, eq=False)
class Subject(Inputs):
    """Its `named_targets` are never empty."""

    outputs: Floats
    fills: Fills
    own_forwards: int  # what scoring the image itself took

    @cached_property
    def targets(self) -> list[Objective]:
        return [self._against(each, self.rival) if self.rival else each for each in self.named_targets]

    @property
    def detections(self) -> list[InBox]:
        """A detector's targets, whatever their rival."""
        return [each for each in self.named_targets if isinstance(each, InBox)]

    @cached_property
    def own_probabilities(self) -> list[float]:
        """Each target's on the image itself, whatever its rival."""
        return [float(each.probability(self.outputs[None])[0]) for each in self.named_targets]

    @cached_property
    def target_probabilities(self) -> Floats:
        """On the image itself."""
        first: Floats = self.read_target_probabilities(self.outputs[None])[0]
        return first

    def read_target_probabilities(self, outputs: Floats) -> Floats:
        """[images, targets]"""
        return np.stack([target.probability(outputs) for target in self.targets], axis=1)

    def read_scores(self, outputs: Floats) -> Floats:
        """What most methods explain: each target's probability, or against a rival their log-ratio."""
        return self.read_log_odds(outputs) if self.rival else self.read_target_probabilities(outputs)

    def read_log_odds(self, outputs: Floats) -> Floats:
        return np.stack([target.log_odds(outputs) for target in self.targets], axis=1)

    def with_targets(self, indices: Sequence[int]) -> Self:
        return replace(self, named_targets=[self.named_targets[index] for index in indices])

    def within(self, window: Box, detection: int) -> Self:
        """A window of the chip, with one target. Its `outputs` are still the whole chip's."""
        chip, regions = self.chip.cropped(window), self.regions
        if regions:
            masks = regions.masks.items()
            regions = Regions({name: in_model_pixels(mask, self.chip)[window.slices] for name, mask in masks})
        targets: list[Objective] = [self.detections[detection].within(window)]
        fills = Fills(chip, self.black_box.input, regions)
        return replace(self, chip=chip, regions=regions, named_targets=targets, fills=fills)

    def _against(self, target: Objective, rival: Objective) -> Objective:
        if isinstance(target, InBox):
            rival = target.of_classes(rival.classes, rival.label)
        return contrast(target, rival)


def observe(inputs: Inputs, outputs: Floats | None = None) -> Subject:
    """Runs the image through the model, and settles the targets that depend on its answer."""
    model, chip = inputs.black_box, inputs.chip
    outputs, forwards = own_outputs(inputs, outputs)
    if model.detects:
        targets = settled(inputs.named_targets, model, chip, outputs)
    else:
        top = int(model.output.probabilities(outputs[None]).argmax())
        targets = inputs.named_targets or [resolve_target(top, model.output, model.labels)]
    fills = Fills(chip, model.input, inputs.regions)
    return Subject(**vars(replace(inputs, named_targets=targets)), outputs=outputs, fills=fills, own_forwards=forwards)


def own_outputs(inputs: Inputs, outputs: Floats | None = None) -> tuple[Floats, int]:
    """With the forwards that they took. They are given if the image was part of a batch."""
    runner, in_batch = Runner(inputs), outputs is not None
    outputs = runner.unmasked(inputs.chip.tensor[None])[0] if outputs is None else outputs
    if inputs.chip.turn_in_doubt:
        _check_turn(inputs, runner, outputs)
    return outputs, runner.forwards + in_batch


def _check_turn(inputs: Inputs, runner: Runner, outputs: Floats) -> None:
    """Most recognisers learnt MSTAR's shadows, which fall up. Refuse a chip whose class hangs on that."""
    model = inputs.black_box
    both = np.vstack([outputs, runner.unmasked(inputs.chip.tensor[None, :, ::-1, ::-1])])
    label, other = (model.labels[index] for index in model.output.probabilities(both).argmax(axis=1))
    doubt = "the file's shadows fall down, and the contract doesn't say which way the model expects them"
    cure = 'set shadows = "up" (as in MSTAR) or "down" in its sar table'
    if model.detects:
        raise InvalidInput(f"image: {doubt}; {cure}")
    if other != label:
        raise InvalidInput(f"image: {doubt}; it is {label} as it lies and {other} when turned; {cure}")
    inputs.chip.notes.warnings.append(f"{doubt}, though its class is the same either way; {cure}")
