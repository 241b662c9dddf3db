"""All that the summary needs of an audit's records, gathered in two passes. It holds a few numbers for each image."""

import functools
from collections import Counter
from typing import Any

import numpy as np

from masklight.auditing.judging import clutter
from masklight.auditing.judging.figures import Interval, Table, figures_of, ratio_interval
from masklight.auditing.judging.pull import Composites
from masklight.auditing.records import Cause, Record, Records
from masklight.auditing.trials.cutout import LEAST_CLUTTER
from masklight.images.regions import CLUTTER
from masklight.metrics.ablation import ALL_OBJECTS


class Tally:
    def __init__(self, records: Records, group_by: str | None = None) -> None:
        self.names = _distinct(records.note("settings")["contract"]["labels"])
        self.failed = self.forwards = self.cramped = self.without_vehicle = 0
        self.labels = Counter[str]()  # as given
        self.unknown_labels = Counter[str]()
        self.answers = Counter[Any]()  # by true class and prediction
        self.emptied = Counter[Any]()  # by prediction with, and without, the vehicle
        self.truths: dict[str, int] = {}  # of the labelled images that could be emptied
        self.sample: list[Record] = []  # whose maps were scored
        self.causes: dict[str, Cause] = {}  # by the guilty background
        self.group_numbers: dict[str, int] = {}
        classes: dict[str, int] = {}
        block_numbers: dict[str, int] = {}
        blocks, groups = [], []
        for record in records:
            if record.error:
                self.failed += 1
                continue
            self._count(record)
            classes[record.name] = record.class_shown
            blocks.append(block_numbers.setdefault(record.block or record.name, len(block_numbers)))
            groups.append(
                self.group_numbers.setdefault(record.columns.get(group_by or "", ""), len(self.group_numbers))
            )

        self.rows = {name: row for row, name in enumerate(classes)}
        self.classes, self.blocks, self.groups = (np.array(each, int) for each in ([*classes.values()], blocks, groups))
        self.table, self.composites = Table(), Composites(self.rows, classes)
        for record in records:
            if not record.error:
                self.table.add(figures_of(record, classes))
                self.composites.add(record)

    def interval(self, key: str, of_class: int | None = None) -> Interval:
        values, weights = self.table.column(key)
        return ratio_interval(
            values, weights if of_class is None else weights * (self.classes == of_class), self.blocks
        )

    @functools.cached_property
    def clutter_verdicts(self) -> dict[int | None, clutter.Verdict]:
        """For all images, and for each class against the rest, be it only a predicted one."""
        judge = functools.partial(
            clutter.judge,
            left_out=self.failed + self.without_vehicle,
            one_class=len(self.labels) == 1 and "" not in self.labels,
            no_pass=clutter.reason_for_no_pass(len(self.rows), self.cramped, self.unknown_labels.total(), self.answers),
        )
        by_class = clutter.against_the_rest(self.emptied, self.classes.tolist())
        verdicts: dict[int | None, clutter.Verdict] = {None: judge(self.emptied)}
        return verdicts | {index: judge(pairs, of_a_class=True) for index, pairs in by_class.items()}

    def _count(self, record: Record) -> None:
        self.forwards += record.forwards + record.trial_forwards
        self.labels[record.label] += 1
        is_cramped = record.area_share.get(CLUTTER, 0) < LEAST_CLUTTER
        self.cramped += is_cramped
        self.without_vehicle += ALL_OBJECTS not in record.replaced and not is_cramped
        if record.truth is not None:
            self.answers[record.truth, record.prediction] += 1
        elif record.label:
            self.unknown_labels[record.label] += 1
        if ALL_OBJECTS in record.replaced:
            self.emptied[record.prediction, record.replaced[ALL_OBJECTS][0]] += 1
            if record.truth is not None:
                self.truths[record.name] = record.truth
        if record.overall:
            self.sample.append(record)
        if record.cause:
            self.causes[record.name] = record.cause


def _distinct(labels: list[str]) -> list[str]:
    """ImageNet has two classes called crane, and each needs its own figures."""
    counts = Counter(labels)
    return [label if counts[label] == 1 else f"{label} ({index})" for index, label in enumerate(labels)]
