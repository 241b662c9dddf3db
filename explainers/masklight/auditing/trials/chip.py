"""All that the model is shown of one chip, in one batch: its regions replaced, disturbances, and other backgrounds."""

import functools
from collections.abc import Sequence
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
from masklight.running.subject import own_outputs

DISTURBANCES = 4  # two gains, then two shifts
NO_VEHICLE = "no vehicle lies in the part that the model sees"


@dataclass(frozen=True, eq=False)
class TrialChip:
    record: Record
    pictures: tuple[bytes, bytes]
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
        return cls(
            record,
            thumbnail_and_regions(inputs.chip, inputs.regions),
            inputs,
            protocol.seed,
            hidden,
            fill,
            Cutout.of(inputs, hidden, area, fills, settings),
        )

    @functools.cached_property
    def _players(self) -> list[str]:
        return players_among(list(self.hidden)) if self.hidden else []

    @functools.cached_property
    def _ablated(self) -> dict[str, Absent]:
        objects = frozenset(self._players) - {CLUTTER}
        return {name: objects if name == ALL_OBJECTS else frozenset([name]) for name in sorted(self.hidden)}

    @functools.cached_property
    def _absences(self) -> list[Absent]:
        """The first is the chip as it is."""
        return list(dict.fromkeys([*combinations(self._players), *self._ablated.values()]))

    def forwards(self, donors: int) -> int:
        return len(self._absences) + DISTURBANCES + (donors if self.cutout else 0)

    def draw(self, donors: Sequence[Cutout], out: Floats) -> None:
        """The model's inputs: with regions replaced, with other gains, shifted, and on each donor's background."""
        chip, replaced, altered = self.inputs.chip, out[: len(self._absences)], out[len(self._absences) :]
        replaced[:] = chip.tensor
        for image, absent in zip(replaced, self._absences, strict=True):
            for name in absent:
                np.copyto(image, self.fill, where=self.hidden[name])
        altered[:2], altered[2:DISTURBANCES] = with_other_gains(chip.pixels), shifted(chip.pixels, self.seed)
        if self.cutout:
            self.cutout.on(donors, altered[DISTURBANCES:])
        self.inputs.black_box.input.normalise(altered, out=altered)

    def outcome(self, donors: Sequence[str], outputs: Floats) -> Outcome:
        """From the model's outputs for what `draw` drew."""
        chip, absences, players, ablated = self.inputs.chip, self._absences, self._players, self._ablated
        # A chip that may be upside down is refused if its class depends on that.
        checks = own_outputs(self.inputs, outputs[0])[1] - 1
        probabilities = self.inputs.black_box.output.probabilities(outputs)
        by_absence = dict(zip(absences, probabilities, strict=False))
        prediction, *tops = probabilities[[0, *range(len(absences), len(outputs))]].argmax(axis=1).tolist()
        score = {absent: float(row[prediction]) for absent, row in by_absence.items()}
        empty, seen = by_absence[ablated[ALL_OBJECTS]] if players else np.zeros(0), chip.placement.seen
        record = replace(
            self.record,
            prediction=prediction,
            score=score[frozenset()],
            seen=(seen.row_start, seen.row_stop, seen.column_start, seen.column_stop),
            replaced={name: (int(by_absence[absent].argmax()), score[absent]) for name, absent in ablated.items()},
            shapley=shapley_values(players, score),
            empty_confidence=float(empty.max()) if players else None,
            under_gain=tops[:2],
            under_shift=tops[2:DISTURBANCES],
            swaps=dict(zip(donors, tops[DISTURBANCES:], strict=False)),
            trial_forwards=len(outputs) + checks,
            warnings=chip.notes.warnings + self.record.warnings,
        )
        thumbnail, regions = self.pictures
        return Outcome(record, {}, thumbnail, empty.astype("<f4").tobytes(), {"regions": regions})
