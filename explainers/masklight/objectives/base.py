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
    def probability(self, outputs: Floats) -> Floats:
        """[images], from the model's outputs."""

    @abstractmethod
    def log_odds(self, outputs: Floats) -> Floats:
        """[images]. They still move where the probability is 0 or 1."""

    def class_probabilities(self, outputs: Floats) -> Floats:
        """[images, classes]: what the model says of the thing that this target is about."""
        return self.output.probabilities(outputs)
