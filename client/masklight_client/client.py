"""The blocking client."""

from collections.abc import Mapping, Sequence
from typing import Any, overload

import grpc

from masklight_client import calls
from masklight_client.calls import Call, Result
from masklight_client.errors import from_status
from masklight_client.requests import Image, MethodSpec, Target
from masklight_client.results import Evaluation, Explanation, ModelInfo, Prediction


class Client:
    """A connection to a Masklight server. It is safe to share between threads.

    An image is an array, a file's path or a file's bytes. Beside its own options, every call about an image takes
    `input`, `window`, `model_digest` and `timeout`; all but `predict` also take `region`, `region_labels` and
    `progress`.
    """

    def __init__(self, address: str = "127.0.0.1:50051") -> None:
        self._channel = grpc.insecure_channel(address, calls.CHANNEL_OPTIONS)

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
        self._channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, call: Call[Result]) -> Result:
        try:
            started = call.start(self._channel)
            if not call.progress:
                return call.read(started)
            try:
                return call.read([call.follow(update) for update in started][-1])
            finally:
                started.cancel()  # stops the server's work if `progress` raised
        except grpc.RpcError as failure:
            raise from_status(failure) from None
