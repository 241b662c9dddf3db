"""What each RPC does, apart from how it travels."""

from collections.abc import Iterator, Sequence

from masklight import Explanation, Job, __version__
from masklight.describe import method_infos
from masklight_client.v1 import masklight_pb2 as pb
from masklight_client.wire import to_struct
from masklight_server import convert
from masklight_server.reasoning import Reasoning
from masklight_server.store import Store

COPIES_TO_SEND = 5  # of a map, from its array through protobuf to gRPC's buffers


class Service:
    def __init__(self, store: Store, reasoning: Reasoning) -> None:
        self._store = store
        self._reasoning = reasoning

    def explain(self, request: pb.ExplainRequest, job: Job) -> pb.ExplainResponse:
        explanations = _listed(self._store.get(request.model).explain(**convert.explain_arguments(request), job=job))
        self._observe(request.model, explanations)
        return _explain_response(explanations, job)

    def explain_stream(self, envelope: pb.ExplainStreamRequest, job: Job) -> Iterator[pb.ExplainResponse]:
        request = envelope.request
        if envelope.progress_only:
            yield self.explain(request, job)
            return
        for result in self._store.get(request.model).explain_stream(**convert.explain_arguments(request), job=job):
            yield _explain_response(_listed(result), job)
        self._observe(request.model, _listed(result))

    def evaluate(self, request: pb.EvaluateRequest, job: Job) -> pb.EvaluateResponse:
        evaluations = list(
            self._store.get(request.model).compare(**convert.compare_arguments(request), job=job).values()
        )
        explanations = [each.explanation for each in evaluations if each.explanation]
        self._observe(request.model, explanations)
        with job.reserving(_bytes_to_send(explanations)):
            return pb.EvaluateResponse(evaluations=convert.encode(evaluations))

    def evaluate_stream(self, envelope: pb.EvaluateStreamRequest, job: Job) -> Iterator[pb.EvaluateResponse]:
        yield self.evaluate(envelope.request, job)

    def predict(self, request: pb.PredictRequest, job: Job) -> pb.PredictResponse:
        prediction = self._store.get(request.model).predict(**convert.predict_arguments(request), job=job)
        self._reasoning.observe_prediction(request.model, prediction.label, prediction.score)
        return pb.PredictResponse(prediction=convert.encode(prediction))

    def list_models(self, request: pb.ListModelsRequest, job: Job) -> pb.ListModelsResponse:
        models, failures = self._store.models, self._store.failures
        served = [
            pb.ModelInfo(
                name=name,
                digest=model.digest,
                weights_digest=model.weights_digest,
                version=__version__,
                device=model.device,
                labels=model.labels,
                contract=to_struct(model.classifier.contract),
                methods=convert.encode(method_infos(model.classifier)),
            )
            for name, model in models.items()
        ]
        failed = [
            pb.ModelInfo(name=name, error=failures[name], contract=to_struct({})) for name in failures.keys() - models
        ]
        return pb.ListModelsResponse(models=sorted(served + failed, key=lambda info: info.name))

    def _observe(self, model: str, explanations: Sequence[Explanation]) -> None:
        for first in explanations[:1]:
            self._reasoning.observe_prediction(model, first.top_label, first.top_score)
        for explanation in explanations:
            self._reasoning.observe_map(model, explanation)


def _explain_response(explanations: list[Explanation], job: Job) -> pb.ExplainResponse:
    with job.reserving(_bytes_to_send(explanations)):
        return pb.ExplainResponse(explanations=convert.encode(explanations))


def _bytes_to_send(explanations: list[Explanation]) -> int:
    return COPIES_TO_SEND * sum(each.saliency.nbytes * (1 + (each.standard_error is not None)) for each in explanations)


def _listed(result: Explanation | list[Explanation]) -> list[Explanation]:
    return result if isinstance(result, list) else [result]
