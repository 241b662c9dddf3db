"""From a model's outputs to the probability, or the log-odds, of a class or a group of classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from masklight.contract.keys import OutputKind
from masklight.core.arrays import Array, Floats
from masklight.core.errors import ModelError

ROUNDING = 0.02  # float16 and 8-bit outputs add up to 1 only roughly
SMALLEST_PROBABILITY = 1e-28


@dataclass(frozen=True)
class OutputSpec:
    name: str
    kind: OutputKind
    columns: int
    exclusive: bool  # the probabilities add up to 1
    step: float = 0  # between the values of a quantised output
    heads: tuple[int, ...] = ()  # unless exclusive: a number for each column, which those of one softmax share

    @property
    def classes(self) -> int:
        """A single column is the second of two classes."""
        return max(self.columns, 2)

    def probabilities(self, outputs: Array) -> Floats:
        if outputs.shape[1] != self.columns:
            raise ModelError(
                f"the model gave {outputs.shape[1]} scores for an image of this size, not {self.columns}; "
                "set size and fit in its contract"
            )
        values = outputs.astype(np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            if self.kind == "log-probabilities":
                values = np.exp(values)
            elif self.kind == "multilabel-logits" or (self.kind == "logits" and self.columns == 1):
                values = scipy.special.expit(values)
            elif self.kind == "logits":
                values = np.exp(values - values.max(axis=1, keepdims=True))
                values /= values.sum(axis=1, keepdims=True)
        if np.isnan(values).any():
            raise ModelError("the model gave NaN or infinite scores for this image or a masked copy of it")
        if not within_unit(values):
            raise ModelError(
                f"output: read as {self.kind}, the model's scores leave 0..1 "
                f"({values.min():.3g} to {values.max():.3g}); set this key in its contract to what they are"
            )
        return np.hstack([1 - values, values]) if self.columns == 1 else values

    def group_probability(self, probabilities: Floats, classes: Sequence[int]) -> Floats:
        """That at least one of the classes holds. Those of one softmax add up, and others count as independent."""
        members = self._sums_by_head(probabilities, classes)
        either: Floats = members[..., 0] if members.shape[-1] == 1 else 1 - (1 - members).prod(axis=-1)
        return either

    def _sums_by_head(self, probabilities: Floats, classes: Sequence[int]) -> Floats:
        members = probabilities[..., classes]
        if self.exclusive or not self.heads:
            return members.sum(axis=-1, keepdims=True) if self.exclusive else members
        heads = np.array([self.heads[index] for index in classes])
        return np.stack([members[..., heads == head].sum(axis=-1) for head in np.unique(heads)], axis=-1)

    def log_odds(self, outputs: Array, groups: Sequence[Sequence[int]]) -> Floats:
        """[images, groups]. They come from logits where there are any, so they move where a probability is 1."""
        if self.heads:
            probabilities = self.probabilities(outputs)
            by_head = (self._logits(outputs, self._sums_by_head(probabilities, classes)) for classes in groups)
            return np.stack([_of_at_least_one(each, range(each.shape[1])) for each in by_head], axis=1)
        all_well = self.kind.endswith("logits") and outputs.shape[1] == self.columns > 1 and np.isfinite(outputs).all()
        logits = outputs.astype(np.float64) if all_well else self._logits(outputs, self.probabilities(outputs))
        odds = _against_the_rest if self.exclusive else _of_at_least_one
        return np.stack([odds(logits, classes) for classes in groups], axis=1)

    def _logits(self, outputs: Array, probabilities: Floats) -> Floats:
        """The values whose softmax, or for a multi-label model whose sigmoid, gives the probabilities."""
        values, floor = outputs.astype(np.float64), np.log(SMALLEST_PROBABILITY)
        if self.kind.endswith("logits"):
            values = np.nan_to_num(values, posinf=-floor, neginf=floor)
            return np.hstack([np.zeros_like(values), values]) if self.columns == 1 else values
        # Nearer to 0 or 1 than the output's type resolves, a logarithm would magnify rounding.
        limits = np.finfo(outputs.dtype)
        near_zero = max(SMALLEST_PROBABILITY, float(limits.smallest_subnormal), self.step / 2)
        near_one = max(float(limits.epsneg), self.step / 2)
        if self.exclusive and self.kind == "log-probabilities" and self.columns > 1:
            return np.nan_to_num(values, neginf=floor)
        logits: Floats = np.log(np.maximum(probabilities, [near_one, near_zero] if self.columns == 1 else near_zero))
        return logits if self.exclusive else logits - np.log(np.maximum(1 - probabilities, near_one))


def within_unit(values: Floats) -> bool:
    return bool(((values >= -ROUNDING) & (values <= 1 + ROUNDING)).all())


def _against_the_rest(logits: Floats, classes: Sequence[int]) -> Floats:
    inside = np.zeros(logits.shape[1], bool)
    inside[list(classes)] = True
    if inside.all():
        return np.full(len(logits), -np.log(SMALLEST_PROBABILITY))
    return np.asarray(np.logaddexp.reduce(logits[:, inside], axis=1) - np.logaddexp.reduce(logits[:, ~inside], axis=1))


def _of_at_least_one(logits: Floats, classes: Sequence[int]) -> Floats:
    odds, *others = logits[:, classes].T
    for other in others:  # with odds a and b, those of either are a + b + ab
        odds = np.logaddexp(np.logaddexp(odds, other), odds + other)
    either: Floats = odds
    return either


def is_distribution(rows: Floats, step: float = 0) -> bool:
    """Whether each row adds up to 1. Quantised to `step`, each probability may be off by half of that."""
    tolerance = max(ROUNDING, min(0.9, step * rows.shape[1] / 2))
    return rows.shape[1] > 1 and bool((rows >= 0).all() and (np.abs(rows.sum(axis=1) - 1) <= tolerance).all())
