"""Each image's figures in one table, from which the means over any group of images are taken."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy

from masklight.auditing.records import Record
from masklight.core.arrays import Floats, Integers
from masklight.metrics.ablation import ALL_OBJECTS

Interval = tuple[float, float]
# A figure is a ratio of sums. For a plain mean each image has the weight 1, or 0 if it lacks the figure.
Weighted = tuple[float, float]

LEAST_SCORE_TO_SHARE = 0.1  # on average; the class that the model gives to empty chips has no score to share out
ALWAYS = ("accuracy", "accuracy_without_vehicle", "mean_score", "mean_stability")  # in a summary, null if unknown
ALWAYS_BY_REGION = ("accuracy_without", "score_without", "evidence_share", "area_share")


def figures_of(record: Record, classes: Mapping[str, int]) -> Iterator[tuple[str, Weighted]]:
    """By their keys in the summary. `classes` has the class of each image by name."""
    expected = record.class_shown

    def share_right(answers: list[int]) -> float | None:
        return answers.count(expected) / len(answers) if answers else None

    on_own = share_right([top for donor, top in record.swaps.items() if classes.get(donor) == expected])
    on_other = share_right([top for donor, top in record.swaps.items() if classes.get(donor, expected) != expected])
    plain = {
        "mean_score": record.score,
        "mean_stability": record.stability,
        "accuracy_on_own_backgrounds": on_own,
        "accuracy_on_other_backgrounds": on_other,
        "control_drop": None if on_own is None else (record.prediction == expected) - on_own,
        "loss": None if on_own is None or on_other is None else on_own - on_other,
        "accuracy_under_gain": share_right(record.under_gain),
        "accuracy_under_shift": share_right(record.under_shift),
        "empty_chip.confidence": record.empty_confidence,
        **{f"score_without.{name}": score for name, (_, score) in record.replaced.items()},
        **{f"area_share.{name}": share for name, share in record.area_share.items()},
    }
    if any(record.evidence_share.values()):
        plain |= {f"evidence_share.{name}": share for name, share in record.evidence_share.items()}
    if record.truth is not None:
        plain["accuracy"] = record.prediction == record.truth
        plain |= {f"accuracy_without.{name}": top == record.truth for name, (top, _) in record.replaced.items()}
        plain["accuracy_without_vehicle"] = plain.get(f"accuracy_without.{ALL_OBJECTS}")
    yield from ((key, (value, 1)) for key, value in plain.items() if value is not None)
    whole = sum(record.shapley.values())
    yield from ((f"shapley_share.{name}", (value, whole)) for name, value in record.shapley.items())


class Table:
    """A row for each image, in the order in which they were added."""

    def __init__(self) -> None:
        self.rows = 0
        self._cells: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))  # row, value, weight
        self._share_weights: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))  # row, weight

    def add(self, figures: Iterator[tuple[str, Weighted]]) -> None:
        weights = {}
        for key, (value, weight) in figures:
            self._cells[key].extend((self.rows, value, weight))
            weights[key.partition(".")[0]] = weight
        for group in weights.keys() & {"area_share", "evidence_share", "shapley_share"}:
            self._share_weights[group].extend((self.rows, weights[group]))
        self.rows += 1

    def __contains__(self, key: str) -> bool:
        return key in self._cells

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._cells))

    def column(self, key: str) -> tuple[Floats, Floats]:
        """Each row's value and weight. A region that an image lacks has a share of 0 there, at full weight."""
        values, weights = np.zeros((2, self.rows))
        rows, *cells = np.reshape(self._cells[key], (-1, 3)).T
        values[rows.astype(int)], weights[rows.astype(int)] = cells
        if shares := self._share_weights.get(key.partition(".")[0]):
            rows, cells = np.reshape(shares, (-1, 2)).T
            weights[rows.astype(int)] = cells
        return values, weights

    def means(self, groups: Integers) -> defaultdict[int, dict[str, float]]:
        """For each number in `groups`, which has one for each row, the figures that its images have."""
        found: defaultdict[int, dict[str, float]] = defaultdict(dict)
        for key in self:
            values, weights = self.column(key)
            totals, weight, images = (np.bincount(groups, each) for each in (values, weights, weights != 0))
            for group in np.flatnonzero(weight > LEAST_SCORE_TO_SHARE * images).tolist():
                found[group][key] = float(totals[group] / weight[group])
        return found


def nested(means: Mapping[str, float]) -> dict[str, Any]:
    """As the summary has them."""
    figures: dict[str, Any] = dict.fromkeys(ALWAYS) | {group: {} for group in ALWAYS_BY_REGION}
    for key, value in means.items():
        group, dot, name = key.partition(".")
        (figures.setdefault(group, {}) if dot else figures)[name if dot else key] = value
    return figures


def ratio_interval(values: Floats, weights: Floats, blocks: Integers) -> Interval:
    """The 95% interval of a figure. A block's images share backgrounds, so it counts as one draw."""
    rows = weights != 0
    totals, weight = (np.bincount(blocks[rows], each[rows]) for each in (values, weights))
    if (count := len(np.unique(blocks[rows]))) < 2:
        return -1, 1
    ratio = totals.sum() / weight.sum()
    error = np.sqrt(count / (count - 1) * ((totals - ratio * weight) ** 2).sum()) / abs(weight.sum())
    half = scipy.special.stdtrit(count - 1, 0.975) * error
    return float(max(-1, ratio - half)), float(min(1, ratio + half))
