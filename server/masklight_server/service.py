"""What each RPC does, apart from how it travels."""

from masklight import Job
from masklight.describe import method_infos, resolved_contract
from masklight_client.v1 import masklight_pb2 as pb
from masklight_client.wire import to_struct
from masklight_server import convert
from masklight_server.store import Store


class Service:
    def __init__(self, store: Store) -> None:
        self._store = store

    def explain(self, request: pb.ExplainRequest, job: Job) -> pb.ExplainResponse:
        result = self._store.get(request.model).explain(**convert.explain_arguments(request), job=job)
        return pb.ExplainResponse(explanations=convert.encode(result if isinstance(result, list) else [result]))

    def evaluate(self, request: pb.EvaluateRequest, job: Job) -> pb.EvaluateResponse:
        evaluations = self._store.get(request.model).compare(**convert.compare_arguments(request), job=job)
        return pb.EvaluateResponse(evaluations=convert.encode(list(evaluations.values())))

    def predict(self, request: pb.PredictRequest, job: Job) -> pb.PredictResponse:
        prediction = self._store.get(request.model).predict(**convert.predict_arguments(request), job=job)
        return pb.PredictResponse(prediction=convert.encode(prediction))

    def list_models(self, request: pb.ListModelsRequest, job: Job) -> pb.ListModelsResponse:
        served = [
            pb.ModelInfo(
                name=name,
                digest=model.digest,
                device=model.device,
                labels=model.labels,
                contract=to_struct(resolved_contract(model.classifier)),
                methods=convert.encode(method_infos(model.classifier)),
            )
            for name, model in self._store.models.items()
        ]
        failures = self._store.failures
        failed = [pb.ModelInfo(name=name, error=failures[name], contract=to_struct({})) for name in failures]
        return pb.ListModelsResponse(models=sorted(served + failed, key=lambda info: info.name))
