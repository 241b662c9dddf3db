"""Each call as data, so that the blocking and the asyncio client differ only in how they wait."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from masklight_client import requests
from masklight_client.errors import InvalidArgument
from masklight_client.requests import Image, MethodSpec, Target
from masklight_client.results import Evaluation, Explanation, ModelInfo, Prediction, decode
from masklight_client.v1 import masklight_pb2 as pb
from masklight_client.wire import SERVICE

Result = TypeVar("Result")
Progress = Callable[[int, int], None]  # images scored, images planned so far

CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),  # or $http_proxy would get the images meant for a local server
]


@dataclass(frozen=True)
class Call(Generic[Result]):
    rpc: str
    request: Message
    read: Callable[[Any], Result]
    timeout: float | None = None
    progress: Progress | None = None

    def start(self, channel: Any) -> Any:
        """The response, or with `progress` the stream of updates that ends in it."""
        rpc, request = self.rpc, self.request
        if self.progress:
            rpc = f"{rpc}Stream"
            request = getattr(pb, f"{rpc}Request")(request=request)
        stub = (channel.unary_stream if self.progress else channel.unary_unary)(
            f"/{SERVICE.full_name}/{rpc}", type(request).SerializeToString, getattr(pb, f"{rpc}Response").FromString
        )
        return stub(request, timeout=self.timeout)

    def follow(self, update: Any) -> Any:
        """The response in one update of the stream, which is empty in all but the last."""
        if self.progress and update.HasField("progress"):
            self.progress(update.progress.done, update.progress.planned)
        return update.response


def list_models(timeout: float | None) -> Call[list[ModelInfo]]:
    return Call("ListModels", pb.ListModelsRequest(), lambda response: decode(response.models), timeout)


def predict(model: str, image: Image, options: dict[str, Any]) -> Call[Prediction]:
    timeout = options.pop("timeout", None)
    request = requests.predict_request(model, image, options)
    return Call("Predict", request, lambda response: decode(response.prediction), timeout)


def explain(
    model: str, image: Image, target: Target | None, targets: Sequence[Target] | None, options: dict[str, Any]
) -> Call[Explanation | list[Explanation]]:
    def read(response: pb.ExplainResponse) -> Explanation | list[Explanation]:
        explanations: list[Explanation] = decode(response.explanations)
        return explanations[0] if targets is None else explanations

    timeout, progress = options.pop("timeout", None), options.pop("progress", None)
    return Call("Explain", requests.explain_request(model, image, target, targets, options), read, timeout, progress)


def evaluate(
    model: str, image: Image, saliency: Image | None, target: Target | None, method: str | None, options: dict[str, Any]
) -> Call[Evaluation]:
    if saliency is not None and method is not None:
        raise InvalidArgument("method: give a saliency map or a method, not both; compare takes several")
    maps, methods = (None, [method or ""]) if saliency is None else ({"saliency": saliency}, [])
    call = compare(model, image, maps, methods, target, options)
    return Call(call.rpc, call.request, lambda response: decode(response.evaluations[0]), call.timeout, call.progress)


def compare(
    model: str,
    image: Image,
    maps: Mapping[str, Image] | None,
    methods: Sequence[MethodSpec],
    target: Target | None,
    options: dict[str, Any],
) -> Call[dict[str, Evaluation]]:
    if isinstance(methods, str) or not (maps or methods):
        raise InvalidArgument("methods: give a list of at least one method, or maps")
    timeout, progress = options.pop("timeout", None), options.pop("progress", None)
    request = requests.evaluate_request(model, image, maps or {}, methods, target, options)
    return Call(
        "Evaluate",
        request,
        lambda response: {each.name: decode(each) for each in response.evaluations},
        timeout,
        progress,
    )
