"""How large a request may be."""

from dataclasses import dataclass
from math import prod

from masklight.core.errors import LimitExceeded


@dataclass(frozen=True)
class Limits:
    pixels: int = 2**25
    bytes: int = 2**27
    masks: int = 100_000
    targets: int = 32

    def check(self, limit: str, amount: int, what: str) -> None:
        allowed = getattr(self, limit)
        if amount > allowed:
            raise LimitExceeded(
                f"{what}: {amount:,} is over the limit of {allowed:,} {limit}; "
                f"ask for less, or raise the limit ({self.setting(limit)})"
            )

    def setting(self, limit: str) -> str:
        """What the reader of an error would type to raise the limit."""
        return f"limits=masklight.Limits({limit}=…) in load"

    def check_shape(self, shape: tuple[int, ...], what: str) -> None:
        """Count an image's pixels, whatever the order of its axes. Beyond four, channels count as more pixels."""
        self.check("pixels", max(prod(sorted(shape)[-2:]), prod(shape) // 4), what)
