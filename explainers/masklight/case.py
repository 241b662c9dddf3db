"""One image before one model: all that a method or a metric may ask about it."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from masklight.arrays import Floats, shape_text
from masklight.contract.classifier import Classifier
from masklight.contract.probing import ONE_SIZE_CURE
from masklight.errors import InvalidInput, ModelError
from masklight.estimators.estimate import GROUPS
from masklight.fills import RANDOM_FILLS, FillSettings, make_fills
from masklight.images.chip import Chip
from masklight.images.regions import Regions
from masklight.limits import Limits
from masklight.masks.base import Masks
from masklight.results import Provenance
from masklight.runtime.call import Call, reserving
from masklight.runtime.forwards import Pass, forward_masked
from masklight.runtime.network import OutOfMemory
from masklight.targets import Target, TargetSpec, resolve_target
from masklight.version import __version__

Item = TypeVar("Item")
Result = TypeVar("Result")
Reader = Callable[[Floats], Floats]  # from a batch's outputs to what is kept of them


class Case:
    def __init__(
        self,
        classifier: Classifier,
        chip: Chip,
        call: Call,
        limits: Limits,
        targets: Sequence[TargetSpec] = (),
        regions: Regions | None = None,
    ) -> None:
        self.classifier = classifier
        self.chip = chip
        self.size = chip.size
        self.call = call
        self.limits = limits
        self.regions = regions
        self._named_targets = [resolve_target(target, classifier.labels) for target in targets]
        self._outputs: Floats | None = None
        self._top: Target | None = None
        self._fills: dict[object, Floats] = {}
        self._memory: dict[Hashable, Any] = {}

    @property
    def activation_bytes(self) -> int:
        return self.classifier.footprint.activation_bytes(self.size)

    @property
    def own_forwards(self) -> int:
        """What scoring the image itself takes."""
        return (1 + self.chip.turn_in_doubt) * (self.classifier.network.fixed_batch or 1)

    @property
    def outputs(self) -> Floats:
        """What the model returns for the image itself."""
        # Not a cached_property, whose one lock in Python 3.11 would make all calls wait for this forward.
        if self._outputs is None:
            self._outputs = self._outputs_for(self.chip.tensor)
            if self.chip.turn_in_doubt:
                self._check_turn()
        return self._outputs

    def _outputs_for(self, tensor: Floats) -> Floats:
        network, spec = self.classifier.network, self.classifier.input
        ((rows, _),) = network.runs(np.zeros(1, int), batch_size=1)
        self.call.job.plan(1)
        started = time.perf_counter()
        try:
            with reserving(0, [len(rows) * (self.activation_bytes + 4 * tensor.nbytes)]):
                outputs = self.call.run(network.device.workers, lambda: network.run(spec.arrange(tensor[None][rows])))
        except ModelError as failure:
            if self.size == self.classifier.probe_size or isinstance(failure, OutOfMemory):
                raise
            sizes = f"it ran at {shape_text(self.classifier.probe_size)}, and this image is {shape_text(self.size)}"
            raise ModelError(f"{sizes}; {ONE_SIZE_CURE}; {failure}") from failure
        self.call.count(1, len(rows), time.perf_counter() - started)
        first: Floats = outputs.reshape(len(rows), -1)[0]
        return first

    def _check_turn(self) -> None:
        """Most recognisers learnt MSTAR's shadows, which fall up. Refuse a chip whose class hangs on that."""
        turned = self.read_probabilities(self._outputs_for(self.chip.tensor[:, ::-1, ::-1])[None])[0]
        doubt = "the file's shadows fall down, and the contract doesn't say which way the model expects them"
        cure = 'set shadows = "up" (as in MSTAR) or "down" in its sar table'
        if (other := self.classifier.labels[turned.argmax()]) != self.top.label:
            raise InvalidInput(f"image: {doubt}; it is {self.top.label} as it lies and {other} when turned; {cure}")
        self.chip.notes.warnings.append(f"{doubt}, though its class is the same either way; {cure}")

    @property
    def probabilities(self) -> Floats:
        first: Floats = self.read_probabilities(self.outputs[None])[0]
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
        of_group = self.classifier.output.group_probability
        return np.stack([of_group(probabilities, target.classes) for target in self.targets], axis=-1)

    def read_probabilities(self, outputs: Floats) -> Floats:
        return self.classifier.output.probabilities(outputs)

    def read_scores(self, outputs: Floats) -> Floats:
        return self.target_scores(self.read_probabilities(outputs))

    def read_log_odds(self, outputs: Floats) -> Floats:
        return self.classifier.output.log_odds(outputs, [target.classes for target in self.targets])

    def fill(self, name: str, settings: FillSettings) -> Floats:
        """One image, which for a random fill is one draw."""
        first: Floats = self._cached_fills(name, settings, 1, 0)[0]
        return first

    def fill_for_sampling(self, name: str, settings: FillSettings, stream: int = 0, first_mask: int = 0) -> Floats:
        """For a random fill, one draw for each group of masks, so that the error bars include its randomness."""
        if name not in RANDOM_FILLS:
            return self.fill(name, settings)
        draws = self._cached_fills(name, settings, GROUPS, stream)
        with reserving(2 * draws.nbytes):
            return np.roll(draws, -first_mask, axis=0) if first_mask % GROUPS else draws

    def _cached_fills(self, name: str, settings: FillSettings, draws: int, stream: int) -> Floats:
        key = (name, settings.seed, settings.blur_sigma, settings.noise, draws, stream)
        if key not in self._fills:
            self._fills[key] = make_fills(name, settings, self.chip, self.classifier.input, self.regions, draws, stream)
        return self._fills[key]

    def remembered(self, name: Hashable, compute: Callable[[], Result]) -> Result:
        """A cache, because a budget runs a method again and again with more masks."""
        if name not in self._memory:
            self._memory[name] = compute()
        result: Result = self._memory[name]
        return result

    def forget(self) -> None:
        self._memory.clear()

    def sampled(self, passes: Mapping[Any, Pass], read: Reader) -> list[Floats]:
        """Score each pass, caching by its key. Only the masks that are new under that key are run."""
        earlier: list[list[Floats]] = [self.remembered(name, list) for name in passes]
        counts = [len(masks) for masks, _ in passes.values()]
        skip = [min(count, sum(map(len, pieces))) for count, pieces in zip(counts, earlier, strict=True)]
        if skip != counts:
            fresh = self.forward(list(passes.values()), read, skip)
            for pieces, rows in zip(earlier, np.split(fresh, np.subtract(counts, skip).cumsum()[:-1]), strict=True):
                pieces.append(rows)
        return [np.concatenate(pieces)[:count] for count, pieces in zip(counts, earlier, strict=True)]

    def sampled_scores(self, masks: Masks, fill: Floats) -> Floats:
        """[masks, targets]"""
        return self.sampled({"scores": (masks, fill)}, self.read_scores)[0]

    def sampled_probabilities(self, masks: Masks, fill: Floats) -> Floats:
        """[masks, classes]"""
        passes = {"probabilities": (masks, fill)}
        return self.sampled(passes, lambda outputs: self.read_probabilities(outputs).astype(np.float32))[0]

    def masked_scores(self, *passes: Pass) -> Floats:
        """[masks of all passes, targets]"""
        return self.forward(passes, self.read_scores)

    def forward(self, passes: Sequence[Pass], read: Reader, skip: Sequence[int] = ()) -> Floats:
        """What `read` makes of the model's outputs under each mask of each pass."""
        self.targets  # noqa: B018 - finds the top class now, because workers can't wait for a forward
        model, image = self.classifier, self.chip.tensor
        return forward_masked(self.call, model.network, model.input, image, self.activation_bytes, passes, read, skip)

    def in_parallel(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(self.call.map(self.classifier.network.device.workers, work, items))

    def on_host(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The CPU goes on with later items while the caller runs forwards for the earlier ones."""
        return self.call.map(self.classifier.network.device.host_workers, work, items)

    @property
    def provenance(self) -> Provenance:
        model = self.classifier
        conversion = list(self.chip.notes.conversion)
        return Provenance(model.name, model.digest, model.network.device.name, model.precision, __version__, conversion)
