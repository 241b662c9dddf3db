"""The library's front door: `load` a model, then predict, explain and evaluate."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np

from masklight.case import Case
from masklight.contract.classifier import Classifier, load_classifier
from masklight.errors import DigestMismatch, InvalidInput
from masklight.evaluate import MethodSpec, compare
from masklight.explain import explain, explain_progressively, make_recipe
from masklight.images.chip import prepare_chip
from masklight.images.formats import Source
from masklight.images.regions import read_regions, segmented
from masklight.limits import Limits
from masklight.methods import DEFAULT_METHOD
from masklight.precision import at_asked_precision
from masklight.results import Evaluation, Explanation, Prediction
from masklight.runtime.blas import one_blas_thread
from masklight.runtime.call import Call
from masklight.runtime.device import open_device
from masklight.runtime.job import Job
from masklight.targets import TargetSpec


def load(
    path: str | os.PathLike[str], *, device: str = "auto", limits: Limits | None = None, job: Job | None = None
) -> "Model":
    """Load an `.onnx` file, with the `.toml` contract beside it if there is one."""
    with _running(Call(os.fspath(path), job)):
        return Model(at_asked_precision(load_classifier(Path(path), open_device(device))), limits or Limits())


@contextlib.contextmanager
def _running(call: Call) -> Iterator[None]:
    with call.active(), one_blas_thread():
        yield


class Model:
    """A classifier to explain. It is safe to share between threads.

    An image is an array, a file's path or a file's bytes. Beside its own options, every call takes `input`, `window`,
    `region`, `region_labels`, `segment`, `model_digest`, and a `timeout` or a `job`.
    """

    def __init__(self, classifier: Classifier, limits: Limits) -> None:
        self.classifier = classifier
        self.limits = limits
        self.name = classifier.name
        self.digest = classifier.digest
        self.weights_digest = classifier.weights_digest
        self.labels = list(classifier.labels)
        self.device = classifier.network.device.name
        self.seconds_a_forward = 0.0  # of one worker; `warm_up` measures it

    def predict(self, image: Source, **options: Any) -> Prediction:
        case, rest = self.open_case(image, (), options)
        if rest:
            raise InvalidInput(f"{min(rest)!r}: not an option of predict")
        with case.call.active():
            probabilities = case.probabilities
        return Prediction(
            probabilities=probabilities,
            outputs=case.outputs,
            labels=self.labels,
            target=case.top.classes[0],
            label=case.top.label,
            score=float(case.scores[0]),
            forwards=case.call.forwards,
            warnings=case.chip.notes.warnings,
            provenance=case.provenance,
        )

    @overload
    def explain(
        self, image: Source, *, targets: Sequence[TargetSpec], method: str | None = None, **options: Any
    ) -> list[Explanation]: ...

    @overload
    def explain(
        self, image: Source, *, target: TargetSpec | None = None, method: str | None = None, **options: Any
    ) -> Explanation: ...

    def explain(
        self,
        image: Source,
        *,
        target: TargetSpec | None = None,
        targets: Sequence[TargetSpec] | None = None,
        method: str | None = None,
        **options: Any,
    ) -> Explanation | list[Explanation]:
        """A map for `target` (the top class by default), or a list of maps for `targets` from the same forwards."""
        case, options = self.open_case(image, _one_or_other(target, targets), options)
        with _running(case.call):
            explanations = explain(case, make_recipe(case, method, options))
        return explanations[0] if targets is None else explanations

    def explain_stream(
        self,
        image: Source,
        *,
        target: TargetSpec | None = None,
        targets: Sequence[TargetSpec] | None = None,
        method: str | None = None,
        **options: Any,
    ) -> Iterator[Any]:
        """What `explain` returns, from ever more masks. The last is its answer; stop sooner at any time."""
        case, options = self.open_case(image, _one_or_other(target, targets), options)
        steps = explain_progressively(case, make_recipe(case, method, options), previews=True)
        while explanations := _running(case.call)(next)(steps, None):
            yield explanations[0] if targets is None else explanations

    def evaluate(
        self,
        image: Source,
        saliency: Source | None = None,
        *,
        target: TargetSpec | None = None,
        method: str | None = None,
        **options: Any,
    ) -> Evaluation:
        """Score a map of yours for `target`, or else the map that `method` makes."""
        if saliency is not None and method is not None:
            raise InvalidInput("method: give a saliency map or a method, not both; compare takes several")
        maps, methods = ({}, [method or DEFAULT_METHOD]) if saliency is None else ({"saliency": saliency}, [])
        (evaluation,) = self.compare(image, maps=maps, methods=methods, target=target, **options).values()
        return evaluation

    def compare(
        self,
        image: Source,
        *,
        maps: Mapping[str, Source] | None = None,
        methods: Sequence[MethodSpec] = (),
        target: TargetSpec | None = None,
        **options: Any,
    ) -> dict[str, Evaluation]:
        """Score several maps and methods under one protocol."""
        if isinstance(methods, str) or not (maps or methods):
            raise InvalidInput("methods: give a list of at least one method, or maps")
        if maps and target is None:
            raise InvalidInput("target: say which class the map explains")
        case, options = self.open_case(image, _listed(target), options)
        with _running(case.call):
            return compare(case, maps or {}, methods, options)

    def open_case(
        self, image: Source, targets: Sequence[TargetSpec], options: Mapping[str, Any]
    ) -> tuple[Case, dict[str, Any]]:
        """The case that a call describes, and the options that are left for the call itself."""
        rest = dict(options)
        call = Call(self.digest, rest.pop("job", None), rest.pop("timeout", None))
        if (pinned := rest.pop("model_digest", None)) not in (None, self.digest):
            cause = (
                "that one covers only its weights, not its contract"
                if pinned == self.weights_digest
                else "it has changed"
            )
            raise DigestMismatch(f"model_digest: {self.name} has the digest {self.digest}; {cause}")
        self.limits.check("targets", len(targets), "targets")
        with call.active():
            chip = prepare_chip(image, self.classifier, self.limits, rest.pop("input", None), rest.pop("window", None))
            region, labels = rest.pop("region", None), rest.pop("region_labels", None)
            regions = None if region is None else read_regions(region, labels, chip, self.limits)
            if rest.pop("segment", False):
                if regions:
                    raise InvalidInput("segment: give a region or ask for the segmentation, not both")
                regions = segmented(chip)
        return Case(self.classifier, chip, call, self.limits, targets, regions), rest

    def warm_up(self, job: Job | None = None) -> None:
        """Pay now for what a first call would: imports, mask graphs and, on CUDA, the default calls' batch shapes."""
        spec, device, job = self.classifier.input, self.classifier.network.device, job or Job()
        pixels = np.random.default_rng(0).random((spec.channels, *self.classifier.probe_size), np.float32)
        image = spec.arrange(spec.normalise(pixels)[None])
        own = Model(self.classifier, Limits())  # the operator's limits are for callers
        own.compare(image, input="model", methods=["auto", "c-rise", "mfpp"], masks=6, steps=1, thresholds=[], job=job)
        if device.name == "cuda":
            own.compare(image, input="model", methods=["auto", "rise"], job=job)
        seconds, done = job.account.seconds, job.done
        own.explain(image, input="model", method="rise", masks=2 * device.batch_size(pixels.size), job=job)
        self.seconds_a_forward = (job.account.seconds - seconds) / (job.done - done)


def _one_or_other(target: TargetSpec | None, targets: Sequence[TargetSpec] | None) -> Sequence[TargetSpec]:
    if targets is not None and (target is not None or isinstance(targets, str | int) or not len(targets)):
        raise InvalidInput("targets: give a list of at least one, and no target beside it")
    return _listed(target) if targets is None else targets


def _listed(target: TargetSpec | None) -> list[TargetSpec]:
    return [] if target is None else [target]
