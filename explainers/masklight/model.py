"""The library's front door: `load` a model, then predict, explain and evaluate."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from masklight.backends import load_black_box
from masklight.backends.black_box import BlackBox
from masklight.calls.describe import describe
from masklight.calls.evaluate import compare, make_plan
from masklight.calls.explain import explain_progressively, make_recipe
from masklight.calls.predict import predict, predict_in_batches
from masklight.contract.keywords import ContractKeywords
from masklight.core.blas import one_blas_thread
from masklight.core.call import Call
from masklight.core.errors import DigestMismatch, InvalidInput, MasklightError
from masklight.core.job import Job
from masklight.core.limits import Limits
from masklight.images.box import whole
from masklight.running.inputs import IMAGE_OPTIONS, Inputs, read_inputs
from masklight.running.subject import observe
from masklight_api import Comparison, Explainer, Explanation, ModelInfo, Prediction
from masklight_api.options import Image, MethodSpec, Target

CALL_OPTIONS = ("job", "timeout", "progress", "request_id", "model_digest")
OF_MAPS = ("segments", "versus")


def load(
    path: str | os.PathLike[str] | Callable[..., Any],
    *,
    device: str = "auto",
    limits: Limits | None = None,
    job: Job | None = None,
    name: str | None = None,
    **contract: Unpack[ContractKeywords],
) -> Model:
    """Load an `.onnx` file, a `.toml` that names an endpoint, a function or a PyTorch module.

    Keywords are keys of the contract, and override those in a file's `.toml`. `device` applies to `.onnx` files.
    """

    def open_black_box() -> BlackBox:
        black_box = load_black_box(path, contract, device)
        return replace(black_box, name=name) if name else black_box

    with Call(str(id(path)), job).active(), one_blas_thread():
        return Model(open_black_box(), limits or Limits(), open_black_box)


class Model(Explainer):
    """A model in this process. If a module is trained or an endpoint's model replaced, it is loaded again."""

    def __init__(self, black_box: BlackBox, limits: Limits, reopen: Callable[[], BlackBox] | None = None) -> None:
        self.black_box = black_box
        self.limits = limits
        self.name = black_box.name
        self.seconds_a_forward = 0.0  # of one of the device's workers; `warm_up` measures it
        self._reopen = reopen
        self._reopening = threading.Lock()

    def info(self) -> ModelInfo:
        return describe(self._current())

    @property
    def labels(self) -> list[str]:
        return list(self.black_box.labels)

    @property
    def digest(self) -> str:
        return self._current().digest

    @property
    def weights_digest(self) -> str:
        return self._current().weights_digest

    @property
    def device(self) -> str:
        return self.black_box.network.place

    def predict_each(
        self, images: Sequence[tuple[Image, Mapping[str, Any]]], **options: Any
    ) -> list[Prediction | MasklightError]:
        """A batch in which each image has its own `input`, `window` and `model_digest`."""
        with self.calling(options) as black_box:
            readers = (functools.partial(self._read_to_predict, black_box, image, own) for image, own in images)
            self._expect(options, len(images))
            return list(predict_in_batches(readers))

    def warm_up(self, job: Job | None = None) -> None:
        """Pay now for what a first call would: imports, mask graphs and, on CUDA, the default calls' batch shapes."""
        spec, network, job = self.black_box.input, self.black_box.network, job or Job()
        pixels = np.random.default_rng(0).random((spec.channels, *self.black_box.probe_size), np.float32)
        image = spec.arrange(spec.normalise(pixels)[None])
        own = Model(self.black_box, Limits())  # the operator's limits are for callers
        methods, keywords = ["auto", "c-rise", "mfpp"], dict[str, Any](input="model", job=job)
        if self.black_box.detects:  # which finds nothing in noise
            methods, keywords["target"] = ["auto", "d-rise", "d-mfpp"], (whole(self.black_box.probe_size), 0)
        own.compare(image, methods=methods, masks=6, steps=1, thresholds=[], **keywords)
        if network.device.name == "cuda":
            own.compare(image, methods=["auto", "rise"], **keywords)
        if network.shares_workers:
            seconds, done = job.account.seconds, job.done
            own.explain(image, method="rise", masks=2 * network.usual_batch_size(pixels.size), **keywords)
            self.seconds_a_forward = (job.account.seconds - seconds) / (job.done - done)

    @contextlib.contextmanager
    def stopped_on_leaving(self) -> Iterator[dict[str, Any]]:
        job = Job()
        try:
            yield {"job": job}
        finally:
            job.cancel()

    @contextlib.contextmanager
    def calling(self, options: Mapping[str, Any]) -> Iterator[BlackBox]:
        """One call, which has the same model from its start to its end. Of `options` it reads the `CALL_OPTIONS`."""
        with self._running(self._new_call(options)):
            black_box = self._current()
            yield black_box
            _check_unchanged(black_box)

    def _invalid(self, message: str) -> MasklightError:
        return InvalidInput(message)

    def _predict(self, image: Image, options: dict[str, Any]) -> Prediction:
        with self._new_call(options).active():
            self._expect(options, 1)
            return predict(self._read_to_predict(self._current(), image, options))

    def _predict_batch(self, images: list[Image], options: dict[str, Any]) -> list[Prediction | MasklightError]:
        return self.predict_each([(image, options) for image in images], **options)

    def _explain(
        self, image: Image, targets: list[Target], options: dict[str, Any], *, previews: bool
    ) -> Iterator[list[Explanation]]:
        call, own = self._new_call(options), _own_options(options)

        def steps() -> Iterator[list[Explanation]]:
            inputs = self.read(self._current(), image, targets, options)
            recipe = make_recipe(inputs, own.pop("method", None), own)
            self._expect(options, recipe.expected_forwards(self._forwards_a_second))
            for explanations in explain_progressively(observe(inputs), recipe, call.started, previews=previews):
                _check_unchanged(inputs.black_box)
                yield explanations

        remaining = steps()
        while True:
            with self._running(call):  # not across the yield, where the caller's own code runs
                if not (explanations := next(remaining, None)):
                    return
            yield explanations
            if not previews:
                return

    def _compare(
        self,
        image: Image,
        maps: Mapping[str, Image],
        methods: Sequence[MethodSpec],
        target: Target | None,
        options: dict[str, Any],
    ) -> Comparison:
        if maps and target is None:
            raise InvalidInput("target: say which class the map explains")
        with self.calling(options) as black_box:
            inputs = self.read(black_box, image, [] if target is None else [target], options)
            plan = make_plan(inputs, maps, methods, _own_options(options))
            self._expect(options, plan.expected_forwards(self._forwards_a_second))
            return compare(observe(inputs), plan)

    def _current(self) -> BlackBox:
        known = self.black_box
        if self._reopen and known.network.has_changed():
            with self._reopening:
                if self.black_box is known:
                    self.black_box = self._reopen()
        return self.black_box

    def _new_call(self, options: Mapping[str, Any]) -> Call:
        return Call(self.black_box.digest, options.get("job") or Job(options.get("progress")), options.get("timeout"))

    @contextlib.contextmanager
    def _running(self, call: Call) -> Iterator[None]:
        with call.active(), one_blas_thread():
            yield

    def _expect(self, options: Mapping[str, Any], forwards: int) -> None:
        if (job := options.get("job")) and self.black_box.network.shares_workers:
            job.expect(forwards, forwards * self.seconds_a_forward)

    @property
    def _forwards_a_second(self) -> float:
        return self.black_box.network.workers.count / self.seconds_a_forward if self.seconds_a_forward else 0

    def read(self, black_box: BlackBox, image: Image, targets: list[Target], options: Mapping[str, Any]) -> Inputs:
        if (pinned := options.get("model_digest")) not in (None, black_box.digest):
            is_weights = pinned == black_box.weights_digest
            cause = "that one covers only its weights, not its contract" if is_weights else "it has changed"
            raise DigestMismatch(f"model_digest: {self.name} has the digest {black_box.digest}; {cause}")
        return read_inputs(black_box, self.limits, image, targets, options)

    def _read_to_predict(self, black_box: BlackBox, image: Image, options: Mapping[str, Any]) -> Inputs:
        if unknown := _own_options(options).keys() | {key for key in OF_MAPS if options.get(key) is not None}:
            raise InvalidInput(f"{min(unknown)!r}: not an option of predict")
        return self.read(black_box, image, [], options)


def _own_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are left for the method and the metrics."""
    common = (*CALL_OPTIONS, *IMAGE_OPTIONS)
    return {key: value for key, value in options.items() if key not in common and value is not None}


def _check_unchanged(black_box: BlackBox) -> None:
    if black_box.network.has_changed():
        raise DigestMismatch(f"{black_box.name} changed during the call, whose result would mix two models; call again")
