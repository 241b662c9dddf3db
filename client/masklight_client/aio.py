"""The asyncio client."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack, overload

import grpc

from masklight_api import Comparison, Evaluation, Explanation, MasklightError, ModelInfo, Prediction
from masklight_api.explainer import IMAGES_AT_ONCE
from masklight_api.options import EvaluateKeywords, ExplainKeywords, Image, MethodSpec, PredictKeywords, Target
from masklight_client import calls
from masklight_client.calls import Call
from masklight_client.endpoints import Endpoints, Options
from masklight_client.errors import from_status


class AsyncClient:
    """`Client` for asyncio. Make it inside the loop that uses it. Cancelling a task stops the server's work."""

    def __init__(self, address: str | Sequence[str] = "127.0.0.1:50051", **options: Any) -> None:
        self._endpoints = Endpoints(address, grpc.aio, Options(**options))

    async def list_models(self, *, timeout: float | None = None) -> list[ModelInfo]:
        return await self._run(calls.list_models(timeout))

    async def predict(self, model: str, image: Image, **options: Unpack[PredictKeywords]) -> Prediction:
        return await self._run(calls.predict(model, image, dict(options)))

    async def predict_many(
        self, model: str, images: Iterable[Image], **options: Unpack[PredictKeywords]
    ) -> list[Prediction | MasklightError]:
        remaining, results = iter(images), []
        while batch := list(itertools.islice(remaining, IMAGES_AT_ONCE)):
            for call in calls.predict_many(model, batch, dict(options)):
                results += await self._run(call)
        return results

    @overload
    async def explain(
        self, model: str, image: Image, *, targets: Sequence[Target], **options: Unpack[ExplainKeywords]
    ) -> list[Explanation]: ...

    @overload
    async def explain(
        self, model: str, image: Image, *, target: Target | None = None, **options: Unpack[ExplainKeywords]
    ) -> Explanation: ...

    async def explain(
        self,
        model: str,
        image: Image,
        *,
        target: Target | None = None,
        targets: Sequence[Target] | None = None,
        **options: Unpack[ExplainKeywords],
    ) -> Explanation | list[Explanation]:
        call = calls.explain(model, image, target, targets, dict(options))
        return [] if targets is not None and not len(targets) else await self._run(call)

    def explain_stream(
        self,
        model: str,
        image: Image,
        *,
        target: Target | None = None,
        targets: Sequence[Target] | None = None,
        **options: Unpack[ExplainKeywords],
    ) -> AsyncIterator[Any]:
        call = replace(calls.explain(model, image, target, targets, dict(options)), previews=True)
        return _only([]) if targets is not None and not len(targets) else self._results(call)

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
        **options: Unpack[EvaluateKeywords],
    ) -> Evaluation:
        return await self._run(calls.evaluate(model, image, saliency, target, method, dict(options)))

    async def compare(
        self,
        model: str,
        image: Image,
        *,
        maps: Mapping[str, Image] | None = None,
        methods: Sequence[MethodSpec] = (),
        target: Target | None = None,
        **options: Unpack[EvaluateKeywords],
    ) -> Comparison:
        return await self._run(calls.compare(model, image, maps, methods, target, dict(options)))

    async def close(self) -> None:
        for channel in self._endpoints.channels:
            await channel.close()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _run[Result](self, call: Call[Result]) -> Result:
        return [result async for result in self._results(call)][-1]

    async def _results[Result](self, call: Call[Result]) -> AsyncIterator[Result]:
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


async def _only(result: Any) -> AsyncIterator[Any]:
    yield result
