"""What the forward loop needs of a family of masks."""

from abc import ABC, abstractmethod
from typing import ClassVar

from masklight.core.arrays import Array, Floats, Integers

ALL = slice(None)
GROUPS = 20  # mask n belongs to group n % GROUPS, and errors come from how far the groups differ


class Masks(ABC):
    """A sequence of masks in 0..1, where 1 keeps the image."""

    inputs: ClassVar[str]  # the constants and the codes, in ONNX's text syntax
    graph: ClassVar[str]  # nodes that compute `mask`, [batch, height, width], from them

    @property
    def extra_bytes(self) -> int:
        """What the graph holds for one mask, beside planes of the image's size."""
        return 0

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def constants(self) -> dict[str, Array]:
        """The inputs that stay on the device for all batches."""

    @abstractmethod
    def codes(self, rows: Integers) -> dict[str, Array]:
        """The inputs that describe these masks."""


class SummableMasks(Masks):
    @abstractmethod
    def weighted_sum(self, weights: Floats, rows: slice = ALL) -> Floats:
        """Σ weights[n] · mask n over these rows, straight from the codes."""
