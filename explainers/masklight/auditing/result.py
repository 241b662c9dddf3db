"""What an audit returns."""

import html
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from masklight.auditing.outputs.junit import write_junit
from masklight.auditing.sources import AuditError


@dataclass(frozen=True)
class Finding:
    """A test that the model fails, for one class or, if `label` is None, over all of them."""

    label: str | None
    test: str
    effect: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class AuditResult:
    out: Path
    examined: int  # images in this run; the others' results were there already
    summary: dict[str, Any] | None = field(repr=False)  # as in summary.json; None for a shard
    warnings: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Literal["pass", "fail", "inconclusive"]:
        """A shard on its own is inconclusive."""
        return self.summary["verdict"] if self.summary else "inconclusive"

    @property
    def findings(self) -> list[Finding]:
        found = self.summary["findings"] if self.summary else []
        return [Finding(each["class"], each["test"], each["effect"], each["interval"]) for each in found]

    def to_dict(self) -> dict[str, Any]:
        return dict(self.summary or {})

    def write_junit(self, path: str | os.PathLike[str]) -> None:
        """Save the verdict's checks as JUnit XML."""
        if not self.summary:
            raise AuditError("one shard has no verdict; merge the shards first")
        write_junit(self.summary, Path(path))

    def _repr_html_(self) -> str | None:
        """The report, in a frame of its own so that its style stays out of the notebook's."""
        if not self.summary:
            return None
        page = html.escape((self.out / "report.html").read_text(encoding="utf-8"))
        return f'<iframe srcdoc="{page}" style="width: 100%; height: 40em; border: 0"></iframe>'
