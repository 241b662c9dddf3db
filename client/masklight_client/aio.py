"""The asyncio client."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, overload

import grpc

from masklight_client import calls
from masklight_client.calls import Call, Result
from masklight_client.endpoints import Endpoints, Options
from masklight_client.errors import MasklightError, from_status
from masklight_client.requests import Image, MethodSpec, Target
from masklight_client.results import Evaluation, Explanation, ModelInfo, Prediction


class AsyncClient:
    """`Client` for asyncio. Make it inside the loop that uses it. Cancelling a task stops the server's work."""

    def __init__(self, address: str | Sequence[str] = "127.0.0.1:50051", **options: Any) -> None:
        self._endpoints = Endpoints(address, grpc.aio, Options(**options))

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

    def explain_stream(
        self,
        model: str,
        image: Image,
        *,
        target: Target | None = None,
        targets: Sequence[Target] | None = None,
        **options: Any,
    ) -> AsyncIterator[Any]:
        return self._results(replace(calls.explain(model, image, target, targets, options), previews=True))

    async def explain_many(
        self, model: str, images: Iterable[Image], *, concurrency: int = 4, **options: Any
    ) -> list[Explanation | MasklightError]:
        if concurrency < 1:
            raise ValueError("concurrency must be at least 1")
        numbered = enumerate(images)
        results: dict[int, Explanation | MasklightError] = {}

        async def work() -> None:
            for index, image in numbered:
                try:
                    results[index] = await self._run(calls.explain_one(model, image, options))
                except MasklightError as error:
                    results[index] = error

        await asyncio.gather(*(work() for _ in range(concurrency)))
        return [results[index] for index in range(len(results))]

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
        for channel in self._endpoints.channels:
            await channel.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _run(self, call: Call[Result]) -> Result:
        return [result async for result in self._results(call)][-1]

    async def _results(self, call: Call[Result]) -> AsyncIterator[Result]:
        attempts = self._endpoints.attempts(call.timeout, call.request_id)
        while True:
            started = call.start(attempts)
            try:
                if not call.streams:
                    yield call.read(await started)
                    return
                async for update in started:
                    for result in call.follow(update):
                        yield result
                return
            except grpc.RpcError as failure:
                await asyncio.sleep(attempts.pause_after(from_status(failure)))
            finally:
                started.cancel()  # stops the server's work if the caller has left
