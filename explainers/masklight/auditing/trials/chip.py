"""All that the model is shown of one chip, in one batch: its regions replaced, disturbances, and other backgrounds."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from masklight.auditing.pictures import thumbnail_and_regions
from masklight.auditing.records import Outcome, Record
from masklight.auditing.trials.cutout import Cutout
from masklight.auditing.trials.disturbances import shifted, with_other_gains
from masklight.auditing.trials.shapley import Absent, combinations, players_among, shapley_values
from masklight.core.arrays import Booleans, Floats
from masklight.images.regions import CLUTTER
from masklight.metrics.ablation import ALL_OBJECTS, hidden_pixels, no_ablations
from masklight.metrics.location import area_shares
from masklight.metrics.options import MetricOptions
from masklight.perturbations.fills import Fills, NoClutter
from masklight.running.inputs import Inputs
from masklight.running.runner import Runner
from masklight.running.subject import observe

NO_VEHICLE = "no vehicle lies in the part that the model sees"


@dataclass(frozen=True, eq=False)
class TrialChip:
    record: Record
    inputs: Inputs
    seed: int
    hidden: dict[str, Booleans]  # what replacing each region hides; empty if none can be replaced
    fill: Floats
    cutout: Cutout | None

    @classmethod
    def prepare(cls, record: Record, inputs: Inputs, protocol: MetricOptions) -> Self:
        assert inputs.regions
        fills, settings = Fills(inputs.chip, inputs.black_box.input, inputs.regions), protocol.fill_settings
        hidden, area = hidden_pixels(inputs.chip, inputs.regions), area_shares(inputs.chip, inputs.regions)
        fill, warnings = inputs.chip.tensor, [] if hidden else [NO_VEHICLE]
        try:
            fill = fills.one(protocol.ablation_fill, settings) if hidden else fill
        except NoClutter as reason:
            hidden, warnings = {}, [no_ablations(reason)]
        record = replace(record, area_share=dict(sorted(area.items())), warnings=warnings)
        return cls(record, inputs, protocol.seed, hidden, fill, Cutout.of(inputs, hidden, area, fills, settings))

    def run(self, donors: Mapping[str, Cutout]) -> Outcome:
        chip, model, runner = self.inputs.chip, self.inputs.black_box, Runner(self.inputs)
        players = players_among(list(self.hidden)) if self.hidden else []
        objects = frozenset(players) - {CLUTTER}
        ablated = {name: objects if name == ALL_OBJECTS else frozenset([name]) for name in sorted(self.hidden)}
        absences = list(dict.fromkeys([*combinations(players), *ablated.values()]))
        swaps = {name: self.cutout.on(donor) for name, donor in donors.items()} if self.cutout else {}
        altered = [*with_other_gains(chip.pixels), *shifted(chip.pixels, self.seed), *swaps.values()]
        outputs = runner.unmasked(np.stack([*map(self._without, absences), *map(model.input.normalise, altered)]))
        checks = observe(self.inputs, outputs[0]).own_forwards - 1  # it refuses a chip that may be upside down
        probabilities = model.output.probabilities(outputs)

        by_absence = dict(zip(absences, probabilities, strict=False))
        prediction, *tops = probabilities[[0, *range(len(absences), len(outputs))]].argmax(axis=1).tolist()
        score = {absent: float(row[prediction]) for absent, row in by_absence.items()}
        empty, seen = by_absence[objects] if players else np.zeros(0), chip.placement.seen
        record = replace(
            self.record,
            prediction=prediction,
            score=score[frozenset()],
            seen=(seen.row_start, seen.row_stop, seen.column_start, seen.column_stop),
            replaced={name: (int(by_absence[absent].argmax()), score[absent]) for name, absent in ablated.items()},
            shapley=shapley_values(players, score),
            empty_confidence=float(empty.max()) if players else None,
            under_gain=tops[:2],
            under_shift=tops[2:4],
            swaps=dict(zip(swaps, tops[4:], strict=True)),
            trial_forwards=runner.forwards + checks,
            warnings=chip.notes.warnings + self.record.warnings,
        )
        thumbnail, regions = thumbnail_and_regions(chip, self.inputs.regions)
        return Outcome(record, {}, thumbnail, empty.astype("<f4").tobytes(), {"regions": regions})

    def _without(self, absent: Absent) -> Floats:
        if not absent:
            return self.inputs.chip.tensor
        hidden = functools.reduce(np.logical_or, (self.hidden[name] for name in absent))
        return np.where(hidden, self.fill, self.inputs.chip.tensor)
