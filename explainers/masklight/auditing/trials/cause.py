"""What in a background flipped a vehicle's class: a map of the guilty composite, with the innocent one as its fill."""

from dataclasses import replace

import numpy as np

from masklight.auditing.pictures import encoded
from masklight.auditing.records import Cause
from masklight.auditing.trials.cutout import Cutout
from masklight.core.arrays import Floats
from masklight.methods.auto import AutoOptions, auto
from masklight.objectives import resolve_target
from masklight.perturbations.fills import Fills, FillSettings
from masklight.running.runner import Runner
from masklight.running.subject import observe

MASKS = 66
FORWARDS = MASKS + 3
HOTTEST = 0.1  # of the chip's area


class OneFill(Fills):
    def __init__(self, fill: Floats) -> None:
        self._fill = fill

    def for_sampling(self, name: str, settings: FillSettings, stream: int = 0) -> Floats:
        return self._fill


def find_cause(
    cause: Cause, vehicle: Cutout, innocent: Cutout, guilty: Cutout, seed: int
) -> tuple[Cause, dict[str, bytes], int]:
    """The cause with its `local_share`, its three pictures, and the forwards that it took."""
    model, pixels = vehicle.inputs.black_box, vehicle.on([innocent, guilty])
    before, after = model.input.normalise(pixels)
    own, other = (resolve_target(index, model.output, model.labels) for index in (cause.was, cause.became))
    chip = replace(vehicle.inputs.chip, tensor=after, pixels=pixels[1], turn_in_doubt=False)
    inputs = replace(vehicle.inputs, chip=chip, named_targets=[other], rival=own)
    runner = Runner(inputs)
    outputs = runner.unmasked(np.stack([before, after]))
    subject = replace(observe(inputs, outputs[1]), fills=OneFill(before))
    options = AutoOptions(masks=MASKS, seed=seed).resolved(subject)
    saliency = next(auto(subject, options, runner)).maps[0].values * ~vehicle.vehicle

    # The map is put to the test: does its hottest part alone carry the change?
    mixed = np.where(saliency > np.quantile(saliency, 1 - HOTTEST), after, before)
    start, end, part = subject.read_log_odds(np.vstack([outputs, runner.unmasked(mixed[None])]))[:, 0]
    grey = np.mean(pixels, axis=1)
    shown = (grey / (np.quantile(grey, 0.999) or 1)).clip(0, 1)
    pictures = {"innocent": encoded(shown[0]), "guilty": encoded(shown[1]), "cause": encoded(shown[1], saliency)}
    return replace(cause, local_share=float((part - start) / ((end - start) or 1))), pictures, runner.forwards
