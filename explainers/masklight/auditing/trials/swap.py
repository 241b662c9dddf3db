"""The background swap (after Xiao et al., "Noise or Signal", 2021), for one block of chips.

A block has two halves, and each vehicle is laid on every background of the other half. So a chip is decoded once, and
no two blocks share a vehicle or a background.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from masklight.auditing.records import Cause, Outcome, Record
from masklight.auditing.trials import cause
from masklight.auditing.trials.chip import TrialChip
from masklight.auditing.trials.cutout import Cutout
from masklight.calls.predict import BYTES_AT_ONCE
from masklight.core.errors import MasklightError
from masklight.running.runner import Runner

FORWARDS_A_CHIP = 30  # without maps; what the trials leave of them goes into maps of causes
FEWEST_FLIPS = 0.3  # of the other classes' vehicles on a background, for its cause to be worth a map


def run_block(chips: Sequence[TrialChip], *, every_cause: bool) -> list[Outcome]:
    halves = [{chip.record.name: chip.cutout for chip in chips[half::2] if chip.cutout} for half in (1, 0)]
    tasks = [(chip, halves[position % 2]) for position, chip in enumerate(chips)]
    outcomes: dict[str, Outcome] = {}
    for _, alike in itertools.groupby(tasks, lambda task: task[0].inputs.size):
        for first in alike:
            more = BYTES_AT_ONCE // (FORWARDS_A_CHIP * first[0].inputs.chip.tensor.nbytes)
            outcomes |= {each.record.name: each for each in _run_together([first, *itertools.islice(alike, more)])}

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


def _run_together(tasks: list[tuple[TrialChip, dict[str, Cutout]]]) -> list[Outcome]:
    """If they fail together, each chip runs alone, which shows whose fault that was."""
    try:
        inputs, ends = tasks[0][0].inputs, np.cumsum([chip.forwards(len(donors)) for chip, donors in tasks])
        images = np.empty((ends[-1], *inputs.chip.tensor.shape), np.float32)
        for (chip, donors), own in zip(tasks, np.split(images, ends[:-1]), strict=True):
            chip.draw(list(donors.values()), own)
        outputs = np.split(Runner(inputs).unmasked(images), ends[:-1])
        return [chip.outcome(list(donors), rows) for (chip, donors), rows in zip(tasks, outputs, strict=True)]
    except MasklightError as failure:
        failed = Outcome.failed(tasks[0][0].record, failure)
    return [outcome for task in tasks for outcome in _run_together([task])] if tasks[1:] else [failed]


def _examples(records: dict[str, Record], seeds: dict[str, int]) -> list[tuple[str, Cause]]:
    """A flip for each background that makes several, in a random order in which more flips tend to come first."""
    ranked = []
    for name, donor in records.items():
        foreign = [each for each in records.values() if name in each.swaps and each.class_shown != donor.class_shown]
        flips = [flip for vehicle in foreign if (flip := _flip(vehicle, donor, records))]
        if flips and len(flips) >= FEWEST_FLIPS * len(foreign):
            rng = np.random.default_rng(seeds[name])
            ranked.append((rng.exponential() / len(flips) ** 2, name, flips[rng.integers(len(flips))]))
    return [(name, flip) for _, name, flip in sorted(ranked, key=lambda entry: entry[:2])]


def _flip(vehicle: Record, donor: Record, records: dict[str, Record]) -> Cause | None:
    """If the vehicle takes the donor's class on its background, and keeps its own on another's."""
    own, other = vehicle.class_shown, donor.class_shown
    if vehicle.swaps[donor.name] == other:
        for name, answer in vehicle.swaps.items():
            if answer == own and name in records and records[name].class_shown != other:
                return Cause(vehicle=vehicle.name, innocent=name, was=own, became=other)
    return None
