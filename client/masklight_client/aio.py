"""The asyncio client."""

from collections.abc import Mapping, Sequence
from typing import Any, overload

import grpc

from masklight_client import calls
from masklight_client.calls import Call, Result
from masklight_client.errors import from_status
from masklight_client.requests import Image, MethodSpec, Target
from masklight_client.results import Evaluation, Explanation, ModelInfo, Prediction


class AsyncClient:
    """`Client` for asyncio. Make it inside the loop that uses it. Cancelling a task stops the server's work."""

    def __init__(self, address: str = "127.0.0.1:50051") -> None:
        self._channel = grpc.aio.insecure_channel(address, calls.CHANNEL_OPTIONS)

    async def list_models(self, *, timeout: float | None = None) -> list[ModelInfo]:
        return await self._run(calls.list_models(timeout))

    async def predict(self, model: str, image: Image, **options: Any) -> Prediction:
        return await self._run(calls.predict(model, image, options))

    @overload
    async def explain(
        self, model: str, image: Image, *, targets: Sequence[Target], **options: Any
    ) -> list[Explanation]: ...

    @overload
    async def explain(
        self, model: str, image: Image, *, target: Target | None = None, **options: Any
    ) -> Explanation: ...

    async def explain(
        self,
        model: str,
        image: Image,
        *,
        target: Target | None = None,
        targets: Sequence[Target] | None = None,
        **options: Any,
    ) -> Explanation | list[Explanation]:
        return await self._run(calls.explain(model, image, target, targets, options))

    async def evaluate(
        self,
        model: str,
        image: Image,
        saliency: Image | None = None,
        *,
        target: Target | None = None,
        method: str | None = None,
        **options: Any,
    ) -> Evaluation:
        return await self._run(calls.evaluate(model, image, saliency, target, method, options))

    async def compare(
        self,
        model: str,
        image: Image,
        *,
        maps: Mapping[str, Image] | None = None,
        methods: Sequence[MethodSpec] = (),
        target: Target | None = None,
        **options: Any,
    ) -> dict[str, Evaluation]:
        return await self._run(calls.compare(model, image, maps, methods, target, options))

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _run(self, call: Call[Result]) -> Result:
        try:
            started = call.start(self._channel)
            if not call.progress:
                return call.read(await started)
            try:
                return call.read([call.follow(update) async for update in started][-1])
            finally:
                started.cancel()  # stops the server's work if `progress` raised
        except grpc.RpcError as failure:
            raise from_status(failure) from None
