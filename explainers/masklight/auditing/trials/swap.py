"""The background swap (after Xiao et al., "Noise or Signal", 2021), for one block of chips.

A block has two halves, and each vehicle is laid on every background of the other half. So a chip is decoded once, and
no two blocks share a vehicle or a background.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from masklight.auditing.records import Cause, Outcome, Record
from masklight.auditing.trials import cause
from masklight.auditing.trials.chip import TrialChip
from masklight.core.errors import MasklightError

FORWARDS_A_CHIP = 30  # without maps; what the trials leave of them goes into maps of causes
FEWEST_FLIPS = 2  # of a background whose cause is worth a map; sound models have single ones


def run_block(chips: Sequence[TrialChip], *, every_cause: bool) -> list[Outcome]:
    outcomes = {}
    for position, chip in enumerate(chips):
        donors = {other.record.name: other.cutout for other in chips[1 - position % 2 :: 2] if other.cutout}
        try:
            outcomes[chip.record.name] = chip.run(donors)
        except MasklightError as failure:
            outcomes[chip.record.name] = Outcome.failed(chip.record, failure)

    records = {name: outcome.record for name, outcome in outcomes.items() if not outcome.record.error}
    seeds = {chip.record.name: chip.seed for chip in chips}
    cutouts = {chip.record.name: chip.cutout for chip in chips if chip.cutout}
    spare = sum(FORWARDS_A_CHIP - record.trial_forwards for record in records.values())
    for name, example in _examples(records, seeds)[: None if every_cause else max(1, spare // cause.FORWARDS)]:
        vehicle, innocent, guilty = (cutouts[each] for each in (example.vehicle, example.innocent, name))
        try:
            found, pictures, forwards = cause.find_cause(example, vehicle, innocent, guilty, seeds[name])
        except MasklightError as failure:
            outcomes[name] = Outcome.failed(records[name], failure)
        else:
            record = replace(records[name], cause=found, trial_forwards=records[name].trial_forwards + forwards)
            outcomes[name] = replace(outcomes[name], record=record, pictures=outcomes[name].pictures | pictures)
    return list(outcomes.values())


def _examples(records: dict[str, Record], seeds: dict[str, int]) -> list[tuple[str, Cause]]:
    """A flip for each background that makes several, in a random order in which more flips tend to come first."""
    ranked = []
    for name, donor in records.items():
        flips = [flip for vehicle in records.values() if (flip := _flip(vehicle, donor, records))]
        if len(flips) >= FEWEST_FLIPS:
            rng = np.random.default_rng(seeds[name])
            ranked.append((rng.exponential() / len(flips) ** 2, name, flips[rng.integers(len(flips))]))
    return [(name, flip) for _, name, flip in sorted(ranked, key=lambda entry: entry[:2])]


def _flip(vehicle: Record, donor: Record, records: dict[str, Record]) -> Cause | None:
    """If the vehicle takes the donor's class on its background, and keeps its own on another's."""
    own, other = vehicle.class_shown, donor.class_shown
    if own != other and vehicle.swaps.get(donor.name) == other:
        for name, answer in vehicle.swaps.items():
            if answer == own and name in records and records[name].class_shown != other:
                return Cause(vehicle=vehicle.name, innocent=name, was=own, became=other)
    return None
