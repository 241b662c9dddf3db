"""What each RPC does, apart from how it travels."""

from collections.abc import Iterator, Sequence

from masklight import Explanation, Job, LimitExceeded, MasklightError
from masklight.calls.describe import describe
from masklight_client.v1 import masklight_pb2 as pb
from masklight_client.wire import to_struct
from masklight_server import convert
from masklight_server.explanation_metrics import ExplanationMetrics
from masklight_server.store import Store

MOST_PREDICTIONS = 256
COPIES_TO_SEND = 5  # of a map, from its array through protobuf to gRPC's buffers


class Service:
    def __init__(self, store: Store, metrics: ExplanationMetrics) -> None:
        self._store = store
        self._metrics = metrics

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
        self._metrics.observe_prediction(request.model, prediction.label, prediction.score)
        return pb.PredictResponse(prediction=convert.encode(prediction))

    def predict_many(self, request: pb.PredictManyRequest, job: Job) -> pb.PredictManyResponse:
        if len(request.requests) > MOST_PREDICTIONS:
            raise LimitExceeded(f"requests: send at most {MOST_PREDICTIONS} at once, not {len(request.requests):,}")
        arguments = [convert.predict_arguments(each) for each in request.requests]
        response = pb.PredictManyResponse()
        for result in self._store.get(request.model).predict_each(
            [(own.pop("image"), own) for own in arguments], job=job
        ):
            if isinstance(result, MasklightError):
                response.results.add(error=str(result), reason=result.reason.value)
            else:
                self._metrics.observe_prediction(request.model, result.label, result.score)
                response.results.add(prediction=convert.encode(result))
        return response

    def list_models(self, request: pb.ListModelsRequest, job: Job) -> pb.ListModelsResponse:
        models, failures = self._store.models, self._store.failures
        # As they were last seen: `Model.info` would ask each endpoint, and wait for a dead one.
        served = [
            pb.ModelInfo(**convert.encode(describe(model.black_box)) | {"name": name}) for name, model in models.items()
        ]
        failed = [
            pb.ModelInfo(name=name, error=failures[name], contract=to_struct({})) for name in failures.keys() - models
        ]
        return pb.ListModelsResponse(models=sorted(served + failed, key=lambda info: info.name))

    def _observe(self, model: str, explanations: Sequence[Explanation]) -> None:
        for first in explanations[:1]:
            self._metrics.observe_prediction(model, first.top_label, first.top_score)
        for explanation in explanations:
            self._metrics.observe_map(model, explanation)


def _explain_response(explanations: list[Explanation], job: Job) -> pb.ExplainResponse:
    with job.reserving(_bytes_to_send(explanations)):
        return pb.ExplainResponse(explanations=convert.encode(explanations))


def _bytes_to_send(explanations: list[Explanation]) -> int:
    return COPIES_TO_SEND * sum(each.saliency.nbytes * (1 + (each.standard_error is not None)) for each in explanations)


def _listed(result: Explanation | list[Explanation]) -> list[Explanation]:
    return result if isinstance(result, list) else [result]
