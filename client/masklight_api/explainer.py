"""The calls that every model offers, whether it runs in this process or on a server."""

import contextlib
import itertools
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, Unpack, overload

from masklight_api.errors import MasklightError
from masklight_api.options import (
    EvaluateKeywords,
    ExplainKeywords,
    Fill,
    Image,
    MethodKeywords,
    MethodSpec,
    MetricKeywords,
    PredictKeywords,
    Target,
)
from masklight_api.parallel import ordered_map
from masklight_api.results import Comparison, Evaluation, Explanation, ModelInfo, Prediction

IMAGES_AT_ONCE = 64  # in one batch of predictions


class Explainer(ABC):
    """A model to explain. It is safe to share between threads.

    An image is an array, a file's path or a file's bytes. A target is a class's index or label, or a list of them. A
    detector's is a `Detection`.
    """

    name: str

    @abstractmethod
    def info(self) -> ModelInfo:
        """The model's digests, labels and contract, and the methods that apply to it."""

    @property
    def labels(self) -> list[str]:
        return self.info().labels

    @property
    def digest(self) -> str:
        return self.info().digest

    def predict(self, image: Image, **options: Unpack[PredictKeywords]) -> Prediction:
        """The probability of each class."""
        return self._predict(image, dict(options))

    def predict_many(
        self, images: Iterable[Image], *, progress_bar: bool | None = None, **options: Unpack[PredictKeywords]
    ) -> list[Prediction | MasklightError]:
        """One result for each image, in order, made in batches. An image that fails has its error in that place."""
        batches = itertools.batched(self._listed(images), IMAGES_AT_ONCE, strict=False)
        results = ordered_map(lambda batch: self._predict_batch(list(batch), dict(options)), batches, concurrency=2)
        return _collected(itertools.chain.from_iterable(results), images, progress_bar)

    @overload
    def explain(
        self, image: Image, *, targets: Sequence[Target], **options: Unpack[ExplainKeywords]
    ) -> list[Explanation]: ...

    @overload
    def explain(
        self, image: Image, *, target: Target | None = None, **options: Unpack[ExplainKeywords]
    ) -> Explanation: ...

    def explain(
        self,
        image: Image,
        *,
        target: Target | None = None,
        targets: Sequence[Target] | None = None,
        method: str | None = None,
        masks: int | None = None,
        fill: Fill | None = None,
        seed: int | None = None,
        **options: Unpack[MethodKeywords],
    ) -> Explanation | list[Explanation]:
        """A map for `target` (the top class by default), or a list of maps for `targets` from the same forwards."""
        keywords = {"method": method, "masks": masks, "fill": fill, "seed": seed, **options}
        if not (listed := self._targets(target, targets)) and targets is not None:
            return []  # as for an image without detections
        *_, explanations = self._explain(image, listed, keywords, previews=False)
        return explanations[0] if targets is None else explanations

    def explain_stream(
        self,
        image: Image,
        *,
        target: Target | None = None,
        targets: Sequence[Target] | None = None,
        **options: Unpack[ExplainKeywords],
    ) -> Iterator[Any]:
        """What `explain` returns, from ever more masks. The last is its answer; leaving sooner stops the work."""
        if not (listed := self._targets(target, targets)) and targets is not None:
            yield []
            return
        for explanations in self._explain(image, listed, dict(options), previews=True):
            yield explanations[0] if targets is None else explanations

    def explain_many(
        self,
        images: Iterable[Image],
        *,
        target: Target | None = None,
        concurrency: int = 4,
        progress_bar: bool | None = None,
        **options: Unpack[ExplainKeywords],
    ) -> list[Explanation | MasklightError]:
        """One result for each image, in order. An image that fails has its error in that place.

        The progress bar shows on a terminal and in a notebook, unless `progress_bar` says otherwise.
        """

        def explain_one(image: Image) -> Explanation | MasklightError:
            try:
                return self.explain(image, target=target, **keywords)
            except MasklightError as error:
                return error.with_traceback(None)  # which would keep the image alive

        with self.stopped_on_leaving() as stop:
            keywords: Any = options if options.get("progress") else stop | options
            return _collected(ordered_map(explain_one, self._listed(images), concurrency), images, progress_bar)

    def evaluate(
        self,
        image: Image,
        saliency: Image | None = None,
        *,
        target: Target | None = None,
        method: str | None = None,
        masks: int | None = None,
        fill: Fill | None = None,
        seed: int | None = None,
        **options: Unpack[MetricKeywords],
    ) -> Evaluation:
        """Score a map of yours for `target`, or else the map that `method` makes."""
        if saliency is not None and method is not None:
            raise self._invalid("method: give a saliency map or a method, not both; compare takes several")
        maps, methods = ({}, [method or ""]) if saliency is None else ({"saliency": saliency}, [])
        keywords = {"masks": masks, "fill": fill, "seed": seed, **options}
        (evaluation,) = self._compare(image, maps, methods, target, keywords).values()
        return evaluation

    def compare(
        self,
        image: Image,
        *,
        maps: Mapping[str, Image] | None = None,
        methods: Sequence[MethodSpec] = (),
        target: Target | None = None,
        **options: Unpack[EvaluateKeywords],
    ) -> Comparison:
        """Score several maps and methods under one protocol."""
        if isinstance(methods, str) or not (maps or methods):
            raise self._invalid("methods: give a list of at least one method, or maps")
        return self._compare(image, maps or {}, methods, target, dict(options))

    def stopped_on_leaving(self) -> contextlib.AbstractContextManager[dict[str, Any]]:
        """Keywords for calls in other threads, so that an interrupt of the block ends them too.

        A served model needs none: its calls end with their client.
        """
        return contextlib.nullcontext({})

    def _targets(self, target: Target | None, targets: Sequence[Target] | None) -> list[Target]:
        if targets is None:
            return [] if target is None else [target]
        if target is not None or isinstance(targets, str) or not isinstance(targets, Sized):
            raise self._invalid("targets: give a list, and no target beside it")
        return list(targets)

    def _listed(self, images: Iterable[Image]) -> Iterable[Image]:
        if isinstance(images, str | bytes) or not isinstance(images, Iterable):
            raise self._invalid("images: give a list of images, such as sorted(Path(folder).glob('*.png'))")
        return images

    @abstractmethod
    def _invalid(self, message: str) -> MasklightError:
        """The error for a wrong argument."""

    @abstractmethod
    def _predict(self, image: Image, options: dict[str, Any]) -> Prediction: ...

    @abstractmethod
    def _predict_batch(self, images: list[Image], options: dict[str, Any]) -> list[Prediction | MasklightError]: ...

    @abstractmethod
    def _explain(
        self, image: Image, targets: list[Target], options: dict[str, Any], *, previews: bool
    ) -> Iterator[list[Explanation]]: ...

    @abstractmethod
    def _compare(
        self,
        image: Image,
        maps: Mapping[str, Image],
        methods: Sequence[MethodSpec],
        target: Target | None,
        options: dict[str, Any],
    ) -> Comparison: ...


def _collected[Result](results: Iterable[Result], images: Iterable[Image], progress_bar: bool | None) -> list[Result]:
    total = len(images) if isinstance(images, Sized) else None
    return list(with_progress_bar(results, total, progress_bar))


def with_progress_bar[Result](
    results: Iterable[Result], total: int | None, shown: bool | None, unit: str = "images"
) -> Iterable[Result]:
    """By default it shows on a terminal and in a notebook, but not in a log."""
    from tqdm import tqdm

    if shown is None:
        shown = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(results, total=total, unit=f" {unit}", disable=not shown, leave=False)
