"""One image before one model: all that a method or a metric may ask about it."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from masklight.arrays import Floats
from masklight.contract.classifier import Classifier
from masklight.fills import FillSettings, make_fill
from masklight.images.chip import Chip
from masklight.images.regions import Regions
from masklight.limits import Limits
from masklight.masks.base import Masks
from masklight.results import Provenance
from masklight.runtime.forwards import Pass, forward_masked
from masklight.runtime.job import Job
from masklight.targets import Target, TargetSpec, resolve_target
from masklight.version import __version__

Item = TypeVar("Item")
Result = TypeVar("Result")

SMALLEST_PROBABILITY = 1e-14  # a difference of float64 sums near 1 resolves no less


class Case:
    def __init__(
        self,
        classifier: Classifier,
        chip: Chip,
        job: Job,
        limits: Limits,
        targets: Sequence[TargetSpec] = (),
        regions: Regions | None = None,
    ) -> None:
        self.classifier = classifier
        self.chip = chip
        self.size = chip.size
        self.job = job
        self.limits = limits
        self.regions = regions
        self._named_targets = [resolve_target(target, classifier.labels) for target in targets]
        self._outputs: Floats | None = None
        self._top: Target | None = None
        self._fills: dict[object, Floats] = {}
        self._memory: dict[Hashable, Any] = {}

    @property
    def outputs(self) -> Floats:
        """What the model returns for the image itself."""
        # Not a cached_property, whose one lock in Python 3.11 would make all calls wait for this forward.
        if self._outputs is None:
            network = self.classifier.network
            ((rows, _),) = network.runs(np.zeros(1, int), batch_size=1)
            self.job.plan(1)
            started = time.perf_counter()
            (outputs,) = self.in_parallel(network.run, [self.classifier.input.arrange(self.chip.tensor[None][rows])])
            self.job.forward_seconds += time.perf_counter() - started
            self.job.advance(1, len(rows))
            self._outputs = outputs.reshape(len(rows), -1)[0]
        return self._outputs

    @property
    def probabilities(self) -> Floats:
        first: Floats = self.classifier.output.probabilities(self.outputs[None])[0]
        return first

    @property
    def top(self) -> Target:
        self._top = self._top or resolve_target(int(self.probabilities.argmax()), self.classifier.labels)
        return self._top

    @property
    def targets(self) -> list[Target]:
        return self._named_targets or [self.top]

    @property
    def scores(self) -> Floats:
        """Each target's probability on the image itself."""
        return self.target_scores(self.probabilities)

    def target_scores(self, probabilities: Floats) -> Floats:
        return np.stack([probabilities[..., target.classes].sum(axis=-1) for target in self.targets], axis=-1)

    def target_log_odds(self, probabilities: Floats) -> Floats:
        scores = self.target_scores(probabilities)
        # The other classes' sum stays exact where a float32 score has rounded to 1.
        whole = probabilities.sum(axis=-1, keepdims=True) if self.classifier.output.exclusive else 1
        odds = np.maximum(scores, SMALLEST_PROBABILITY**2) / np.maximum(whole - scores, SMALLEST_PROBABILITY)
        log_odds: Floats = np.log(odds)
        return log_odds

    def fill(self, name: str, settings: FillSettings) -> Floats:
        key = (name, settings.seed, settings.blur_sigma, settings.noise)
        if key not in self._fills:
            self._fills[key] = make_fill(name, settings, self.chip, self.classifier.input, self.regions)
        return self._fills[key]

    def remembered(self, name: Hashable, compute: Callable[[], Result]) -> Result:
        """A budget runs a method again and again with more masks. This keeps what needn't be worked out again."""
        if name not in self._memory:
            self._memory[name] = compute()
        result: Result = self._memory[name]
        return result

    def forget(self) -> None:
        self._memory.clear()

    def sampled(self, passes: Mapping[Any, Pass], keep: Callable[[Floats], Floats]) -> list[Floats]:
        """`forward`, for each pass apart. One that has an earlier pass's name begins with that one's masks."""
        earlier: list[list[Floats]] = [self.remembered(name, list) for name in passes]
        counts = [len(masks) for masks, _ in passes.values()]
        skip = [min(count, sum(map(len, pieces))) for count, pieces in zip(counts, earlier, strict=True)]
        if skip != counts:
            fresh = self.forward(list(passes.values()), keep, skip)
            for pieces, rows in zip(earlier, np.split(fresh, np.subtract(counts, skip).cumsum()[:-1]), strict=True):
                pieces.append(rows)
        return [np.concatenate(pieces)[:count] for count, pieces in zip(counts, earlier, strict=True)]

    def sampled_scores(self, masks: Masks, fill: Floats) -> Floats:
        """[masks, targets]"""
        return self.sampled({"scores": (masks, fill)}, self.target_scores)[0]

    def sampled_probabilities(self, masks: Masks, fill: Floats) -> Floats:
        """[masks, classes]"""
        self.limits.check("bytes", 4 * len(masks) * self.classifier.output.classes, "masks × classes")
        return self.sampled({"probabilities": (masks, fill)}, lambda values: values.astype(np.float32))[0]

    def masked_scores(self, *passes: Pass) -> Floats:
        """[masks of all passes, targets]"""
        return self.forward(passes, self.target_scores)

    def forward(self, passes: Sequence[Pass], keep: Callable[[Floats], Floats], skip: Sequence[int] = ()) -> Floats:
        """What `keep` makes of the class probabilities under each mask of each pass."""
        self.targets  # noqa: B018 - finds the top class now, because workers can't wait for a forward
        model = self.classifier
        return forward_masked(
            self.job,
            model.network,
            model.input,
            self.chip.tensor,
            passes,
            lambda outputs: keep(model.output.probabilities(outputs)),
            skip,
        )

    def in_parallel(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(self.job.map(self.classifier.network.device.workers, work, items))

    def on_host(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The CPU goes on with later items while the caller runs forwards for the earlier ones."""
        return self.job.map(self.classifier.network.device.host_workers, work, items)

    @property
    def provenance(self) -> Provenance:
        model = self.classifier
        conversion = list(self.chip.notes.conversion)
        return Provenance(model.name, model.digest, model.network.device.name, model.precision, __version__, conversion)
