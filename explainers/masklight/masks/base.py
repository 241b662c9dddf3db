"""What the forward loop needs of a family of masks."""

from abc import ABC, abstractmethod
from typing import ClassVar

from masklight.arrays import Array, Integers


class Masks(ABC):
    """A sequence of masks in 0..1, where 1 keeps the image."""

    inputs: ClassVar[str]  # the constants and the codes, in ONNX's text syntax
    graph: ClassVar[str]  # nodes that compute `mask`, [batch, height, width], from them

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def constants(self) -> dict[str, Array]:
        """The inputs that stay on the device for all batches."""

    @abstractmethod
    def codes(self, rows: Integers) -> dict[str, Array]:
        """The inputs that describe these masks."""
