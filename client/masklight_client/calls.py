"""Each call as data, so that the blocking and the asyncio client differ only in how they wait."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from google.protobuf.message import Message

from masklight_api import Comparison, Evaluation, Explanation, MasklightError, ModelInfo, Prediction
from masklight_api.options import Image, MethodSpec, Progress, Target
from masklight_client import requests
from masklight_client.endpoints import Attempts
from masklight_client.errors import InvalidArgument, from_failure
from masklight_client.results import decode
from masklight_client.v1 import masklight_pb2 as pb
from masklight_client.wire import SERVICE

BATCH_BYTES = 2**23  # of the images in one request for many


@dataclass(frozen=True)
class Call[Result]:
    rpc: str
    request: Message
    read: Callable[[Any], Result]
    timeout: float | None = None
    request_id: str | None = None
    progress: Progress | None = None
    previews: bool = False

    @property
    def streams(self) -> bool:
        return self.previews or self.progress is not None

    def start(self, attempts: Attempts) -> Any:
        """The response, or the stream of updates that ends in it."""
        rpc, request = self.rpc, self.request
        if self.streams:
            only = {"progress_only": not self.previews} if rpc == "Explain" else {}
            rpc = f"{rpc}Stream"
            request = getattr(pb, f"{rpc}Request")(request=request, **only)
        stub = (attempts.channel.unary_stream if self.streams else attempts.channel.unary_unary)(
            f"/{SERVICE.full_name}/{rpc}", type(request).SerializeToString, getattr(pb, f"{rpc}Response").FromString
        )
        return stub(request, **attempts.arguments)

    def follow(self, update: Any) -> list[Result]:
        """The result in one update of the stream, if it has one."""
        if self.progress:
            self.progress(update.progress.done, update.progress.planned)
        return [self.read(update.response)] if update.HasField("response") else []


def _delivery(options: dict[str, Any], *others: str) -> dict[str, Any]:
    """Takes the options that aren't part of the request out of `options`."""
    return {name: options.pop(name, None) for name in ("timeout", "request_id", *others)}


def list_models(timeout: float | None) -> Call[list[ModelInfo]]:
    return Call("ListModels", pb.ListModelsRequest(), lambda response: decode(response.models), timeout)


def predict(model: str, image: Image, options: dict[str, Any]) -> Call[Prediction]:
    delivery = _delivery(options)
    request = requests.predict_request(model, image, options)
    return Call("Predict", request, lambda response: decode(response.prediction), **delivery)


def predict_many(
    model: str, images: Sequence[Image], options: dict[str, Any]
) -> Iterator[Call[list[Prediction | MasklightError]]]:
    """As few calls as keep each request small. An image that can't be sent gets its error, and an empty request."""
    delivery = _delivery(options)
    requests.predict_request(model, b"", dict(options))  # a wrong option fails them all

    def call(batch: list[pb.PredictRequest], errors: dict[int, MasklightError]) -> Call[Any]:
        def read(response: pb.PredictManyResponse) -> list[Prediction | MasklightError]:
            return [
                errors.get(index)
                or (decode(each.prediction) if each.HasField("prediction") else from_failure(each.reason, each.error))
                for index, each in enumerate(response.results)
            ]

        return Call("PredictMany", pb.PredictManyRequest(model=model, requests=batch), read, **delivery)

    batch: list[pb.PredictRequest] = []
    errors: dict[int, MasklightError] = {}
    size = 0
    for image in images:
        try:
            request = requests.predict_request("", image, dict(options))
        except InvalidArgument as error:
            errors[len(batch)], request = error, pb.PredictRequest()
        batch.append(request)
        if (size := size + request.ByteSize()) > BATCH_BYTES:
            yield call(batch, errors)
            batch, errors, size = [], {}, 0
    if batch:
        yield call(batch, errors)


def explain(
    model: str, image: Image, target: Target | None, targets: Sequence[Target] | None, options: dict[str, Any]
) -> Call[Explanation | list[Explanation]]:
    def read(response: pb.ExplainResponse) -> Explanation | list[Explanation]:
        explanations: list[Explanation] = decode(_understood(request, response.explanations))
        return explanations[0] if targets is None else explanations

    delivery = _delivery(options, "progress")
    request = requests.explain_request(model, image, target, targets, options)
    return Call("Explain", request, read, **delivery)


def _understood(request: pb.ExplainRequest | pb.EvaluateRequest, results: Sequence[Any]) -> Sequence[Any]:
    """A server ignores the fields that it doesn't know, and would answer another question."""
    newer = [field for field in ("versus", "segments") if field in {each.name for each, _ in request.ListFields()}]
    if newer and any(each.provenance.version == "0.1.0" for each in results):
        raise InvalidArgument(f"{newer[0]}: the server runs Masklight 0.1.0, which lacks it; upgrade the server")
    return results


def explain_one(model: str, image: Image, options: Mapping[str, Any]) -> Call[Explanation]:
    own = dict(options)
    return cast(Call[Explanation], explain(model, image, own.pop("target", None), own.pop("targets", None), own))


def evaluate(
    model: str, image: Image, saliency: Image | None, target: Target | None, method: str | None, options: dict[str, Any]
) -> Call[Evaluation]:
    if saliency is not None and method is not None:
        raise InvalidArgument("method: give a saliency map or a method, not both; compare takes several")
    maps, methods = (None, [method or ""]) if saliency is None else ({"saliency": saliency}, [])
    call = compare(model, image, maps, methods, target, options)
    return replace(cast(Call[Evaluation], call), read=lambda response: next(iter(call.read(response).values())))


def compare(
    model: str,
    image: Image,
    maps: Mapping[str, Image] | None,
    methods: Sequence[MethodSpec],
    target: Target | None,
    options: dict[str, Any],
) -> Call[Comparison]:
    if isinstance(methods, str) or not (maps or methods):
        raise InvalidArgument("methods: give a list of at least one method, or maps")
    delivery = _delivery(options, "progress")
    request = requests.evaluate_request(model, image, maps or {}, methods, target, options)
    return Call(
        "Evaluate",
        request,
        lambda response: Comparison({each.name: decode(each) for each in _understood(request, response.evaluations)}),
        **delivery,
    )
