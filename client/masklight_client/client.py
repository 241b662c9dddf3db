"""The blocking client."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Unpack, overload

import grpc

from masklight_api import Comparison, Evaluation, Explanation, MasklightError, ModelInfo, Prediction
from masklight_api.options import EvaluateKeywords, ExplainKeywords, Image, MethodSpec, PredictKeywords, Target
from masklight_client import calls
from masklight_client.calls import Call
from masklight_client.endpoints import Endpoints, Options
from masklight_client.errors import from_status
from masklight_client.served import ServedModel


class Client:
    """A connection to a Masklight server. It is safe to share between threads.

    `client.explain(name, image)` is short for `client.model(name).explain(image)`, and so for the other calls.
    """

    def __init__(self, address: str | Sequence[str] = "127.0.0.1:50051", **options: Any) -> None:
        """Calls take turns over the replicas at `address`. `endpoints.Options` lists the options."""
        self._endpoints = Endpoints(address, grpc, Options(**options))

    def list_models(self, *, timeout: float | None = None) -> list[ModelInfo]:
        return self._run(calls.list_models(timeout))

    def model(self, name: str) -> ServedModel:
        """A served model, with the same calls as one from `masklight.load`."""
        return ServedModel(name, self._results)

    def predict(self, model: str, image: Image, **options: Unpack[PredictKeywords]) -> Prediction:
        return self.model(model).predict(image, **options)

    def predict_many(
        self, model: str, images: Iterable[Image], **options: Unpack[PredictKeywords]
    ) -> list[Prediction | MasklightError]:
        return self.model(model).predict_many(images, **options)

    @overload
    def explain(
        self, model: str, image: Image, *, targets: Sequence[Target], **options: Unpack[ExplainKeywords]
    ) -> list[Explanation]: ...

    @overload
    def explain(
        self, model: str, image: Image, *, target: Target | None = None, **options: Unpack[ExplainKeywords]
    ) -> Explanation: ...

    def explain(
        self,
        model: str,
        image: Image,
        *,
        target: Target | None = None,
        targets: Sequence[Target] | None = None,
        **options: Unpack[ExplainKeywords],
    ) -> Explanation | list[Explanation]:
        explain: Any = self.model(model).explain  # its overloads take a target or targets, and it refuses both
        result: Explanation | list[Explanation] = explain(image, target=target, targets=targets, **options)
        return result

    def explain_stream(
        self,
        model: str,
        image: Image,
        *,
        target: Target | None = None,
        targets: Sequence[Target] | None = None,
        **options: Unpack[ExplainKeywords],
    ) -> Iterator[Any]:
        return self.model(model).explain_stream(image, target=target, targets=targets, **options)

    def explain_many(
        self, model: str, images: Iterable[Image], *, concurrency: int = 4, **options: Any
    ) -> list[Explanation | MasklightError]:
        return self.model(model).explain_many(images, concurrency=concurrency, **options)

    def evaluate(
        self,
        model: str,
        image: Image,
        saliency: Image | None = None,
        *,
        target: Target | None = None,
        method: str | None = None,
        **options: Unpack[EvaluateKeywords],
    ) -> Evaluation:
        return self.model(model).evaluate(image, saliency, target=target, method=method, **options)

    def compare(
        self,
        model: str,
        image: Image,
        *,
        maps: Mapping[str, Image] | None = None,
        methods: Sequence[MethodSpec] = (),
        target: Target | None = None,
        **options: Unpack[EvaluateKeywords],
    ) -> Comparison:
        return self.model(model).compare(image, maps=maps, methods=methods, target=target, **options)

    def close(self) -> None:
        for channel in self._endpoints.channels:
            channel.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run[Result](self, call: Call[Result]) -> Result:
        *_, last = self._results(call)
        return last

    def _results[Result](self, call: Call[Result]) -> Iterator[Result]:
        attempts = self._endpoints.attempts(call.timeout, call.request_id)
        while True:
            try:
                started = call.start(attempts)
                if not call.streams:
                    yield call.read(started)
                    return
                try:
                    for update in started:
                        yield from call.follow(update)
                    return
                finally:
                    started.cancel()  # stops the server's work if the caller has left
            except grpc.RpcError as failure:
                time.sleep(attempts.pause_after(from_status(failure)))
