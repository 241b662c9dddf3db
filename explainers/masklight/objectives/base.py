"""What a map explains: a score that is read from the model's outputs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from masklight.contract.scores import OutputSpec
from masklight.core.arrays import Floats


@dataclass(frozen=True)
class Objective(ABC):
    output: OutputSpec
    classes: tuple[int, ...]  # that it speaks for
    label: str

    @property
    def index(self) -> int | tuple[int, ...]:
        return self.classes[0] if len(self.classes) == 1 else self.classes

    @abstractmethod
    def probability(self, probabilities: Floats) -> Floats:
        """[images], from the probabilities of all classes, [images, classes]."""

    @abstractmethod
    def log_odds(self, outputs: Floats) -> Floats:
        """[images], from the model's own outputs, so that it still moves where the probability is 0 or 1."""
