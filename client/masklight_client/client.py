"""The blocking client."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, overload

import grpc

from masklight_client import calls
from masklight_client.calls import Call, Result
from masklight_client.endpoints import Endpoints, Options
from masklight_client.errors import MasklightError, from_status
from masklight_client.parallel import ordered_map
from masklight_client.requests import Image, MethodSpec, Target
from masklight_client.results import Evaluation, Explanation, ModelInfo, Prediction


class Client:
    """A connection to a Masklight server. It is safe to share between threads.

    An image is an array, a file's path or a file's bytes. Beside its own options, every call about an image takes
    `input`, `window`, `model_digest`, `timeout` and `request_id`; all but `predict` also take `region`,
    `region_labels`, `segment` and `progress`.
    """

    def __init__(self, address: str | Sequence[str] = "127.0.0.1:50051", **options: Any) -> None:
        """Calls take turns over the replicas at `address`. `endpoints.Options` lists the options."""
        self._endpoints = Endpoints(address, grpc, Options(**options))

    def list_models(self, *, timeout: float | None = None) -> list[ModelInfo]:
        return self._run(calls.list_models(timeout))

    def predict(self, model: str, image: Image, **options: Any) -> Prediction:
        return self._run(calls.predict(model, image, options))

    @overload
    def explain(self, model: str, image: Image, *, targets: Sequence[Target], **options: Any) -> list[Explanation]: ...

    @overload
    def explain(self, model: str, image: Image, *, target: Target | None = None, **options: Any) -> Explanation: ...

    def explain(
        self,
        model: str,
        image: Image,
        *,
        target: Target | None = None,
        targets: Sequence[Target] | None = None,
        **options: Any,
    ) -> Explanation | list[Explanation]:
        """A map for `target` (the top class by default), or a list of maps for `targets` from the same forwards."""
        return self._run(calls.explain(model, image, target, targets, options))

    def explain_stream(
        self,
        model: str,
        image: Image,
        *,
        target: Target | None = None,
        targets: Sequence[Target] | None = None,
        **options: Any,
    ) -> Iterator[Any]:
        """What `explain` returns, from ever more masks. The last is its answer; closing it sooner stops the work."""
        return self._results(replace(calls.explain(model, image, target, targets, options), previews=True))

    def explain_many(
        self, model: str, images: Iterable[Image], *, concurrency: int = 4, **options: Any
    ) -> list[Explanation | MasklightError]:
        """One result for each image, in order. An image that fails has its error in that place."""

        def explain_one(image: Image) -> Explanation | MasklightError:
            try:
                return self._run(calls.explain_one(model, image, options))
            except MasklightError as error:
                return error

        return list(ordered_map(explain_one, images, concurrency))

    def evaluate(
        self,
        model: str,
        image: Image,
        saliency: Image | None = None,
        *,
        target: Target | None = None,
        method: str | None = None,
        **options: Any,
    ) -> Evaluation:
        """Score a map of yours for `target`, or else the map that `method` makes."""
        return self._run(calls.evaluate(model, image, saliency, target, method, options))

    def compare(
        self,
        model: str,
        image: Image,
        *,
        maps: Mapping[str, Image] | None = None,
        methods: Sequence[MethodSpec] = (),
        target: Target | None = None,
        **options: Any,
    ) -> dict[str, Evaluation]:
        """Score several maps and methods under one protocol."""
        return self._run(calls.compare(model, image, maps, methods, target, options))

    def close(self) -> None:
        for channel in self._endpoints.channels:
            channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, call: Call[Result]) -> Result:
        *_, last = self._results(call)
        return last

    def _results(self, call: Call[Result]) -> Iterator[Result]:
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
