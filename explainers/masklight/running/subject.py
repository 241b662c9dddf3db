"""One image before one model: its inputs, and what the model makes of it unmasked."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from masklight.core.arrays import Floats
from masklight.core.errors import InvalidInput
from masklight.objectives import resolve_target
from masklight.objectives.base import Objective
from masklight.objectives.contrast import contrast
from masklight.perturbations.fills import Fills
from masklight.running.inputs import Inputs
from masklight.running.runner import Runner
from masklight.version import __version__
from masklight_api import Provenance


@dataclass(frozen=True, eq=False)
class Subject(Inputs):
    outputs: Floats
    probabilities: Floats
    top: Objective
    fills: Fills
    own_forwards: int  # what scoring the image itself took

    @cached_property
    def targets(self) -> list[Objective]:
        return [contrast(each, self.rival) if self.rival else each for each in self.named_targets or [self.top]]

    @property
    def own_probabilities(self) -> list[float]:
        """Each target's on the image itself, whatever its rival."""
        return [float(each.probability(self.probabilities[None])[0]) for each in self.named_targets or [self.top]]

    @property
    def scores(self) -> Floats:
        """Each target's on the image itself."""
        first: Floats = self.read_scores(self.outputs[None])[0]
        return first

    def of_targets(self, probabilities: Floats) -> Floats:
        """The targets' probabilities, [images, targets], from the classes', [images, classes]."""
        return np.stack([target.probability(probabilities) for target in self.targets], axis=1)

    def read_probabilities(self, outputs: Floats) -> Floats:
        return self.black_box.output.probabilities(outputs)

    def read_target_probabilities(self, outputs: Floats) -> Floats:
        return self.of_targets(self.read_probabilities(outputs))

    def read_scores(self, outputs: Floats) -> Floats:
        """What most methods explain: each target's probability, or against a rival their log-ratio."""
        return self.read_log_odds(outputs) if self.rival else self.read_target_probabilities(outputs)

    def read_log_odds(self, outputs: Floats) -> Floats:
        return np.stack([target.log_odds(outputs) for target in self.targets], axis=1)

    @property
    def provenance(self) -> Provenance:
        model, conversion = self.black_box, list(self.chip.notes.conversion)
        return Provenance(model.name, model.digest, model.network.place, model.precision, __version__, conversion)


def observe(inputs: Inputs, outputs: Floats | None = None) -> Subject:
    """Runs the image through the model, unless it was part of a batch that gave these `outputs`."""
    model, chip, runner = inputs.black_box, inputs.chip, Runner(inputs)
    in_batch = outputs is not None
    outputs = runner.unmasked(chip.tensor[None])[0] if outputs is None else outputs
    probabilities = model.output.probabilities(outputs[None])[0]
    top = resolve_target(int(probabilities.argmax()), model.output, model.labels)
    if chip.turn_in_doubt:
        _check_turn(inputs, runner, top.label)
    fills = Fills(chip, model.input, inputs.regions)
    return Subject(
        **vars(inputs),
        outputs=outputs,
        probabilities=probabilities,
        top=top,
        fills=fills,
        own_forwards=runner.forwards + in_batch,
    )


def _check_turn(inputs: Inputs, runner: Runner, label: str) -> None:
    """Most recognisers learnt MSTAR's shadows, which fall up. Refuse a chip whose class hangs on that."""
    model = inputs.black_box
    turned = model.output.probabilities(runner.unmasked(inputs.chip.tensor[None, :, ::-1, ::-1]))[0]
    doubt = "the file's shadows fall down, and the contract doesn't say which way the model expects them"
    cure = 'set shadows = "up" (as in MSTAR) or "down" in its sar table'
    if (other := model.labels[turned.argmax()]) != label:
        raise InvalidInput(f"image: {doubt}; it is {label} as it lies and {other} when turned; {cure}")
    inputs.chip.notes.warnings.append(f"{doubt}, though its class is the same either way; {cure}")
