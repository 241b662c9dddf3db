"""The gRPC edge: deadlines, cancellation, progress, status codes and metrics, for every RPC in one place."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import grpc

import masklight
from masklight import Job
from masklight_client import InvalidArgument
from masklight_client.v1 import masklight_pb2 as pb
from masklight_client.wire import SERVICE
from masklight_server.metrics import Metrics
from masklight_server.service import Service
from masklight_server.store import Store, UnknownModel

log = logging.getLogger(__name__)

Handler = Callable[[Any, Job], Any]

CODES: dict[type[Exception], grpc.StatusCode] = {
    masklight.InvalidInput: grpc.StatusCode.INVALID_ARGUMENT,
    InvalidArgument: grpc.StatusCode.INVALID_ARGUMENT,  # from the wire format, which the SDK shares
    UnknownModel: grpc.StatusCode.NOT_FOUND,
    masklight.ModelError: grpc.StatusCode.FAILED_PRECONDITION,
    masklight.DigestMismatch: grpc.StatusCode.FAILED_PRECONDITION,
    masklight.Cancelled: grpc.StatusCode.CANCELLED,
}
LONGEST_MESSAGE = 2000  # bytes, which travel at up to three times that; past 8 KiB gRPC drops the status
PROGRESS_SECONDS = 0.1


class Edge:
    def __init__(self, store: Store, metrics: Metrics) -> None:
        self._store = store
        self._metrics = metrics

    def handlers(self) -> grpc.GenericRpcHandler:
        service = Service(self._store)
        unary: dict[str, Handler] = {
            "Explain": service.explain,
            "Evaluate": service.evaluate,
            "Predict": service.predict,
            "ListModels": service.list_models,
        }
        handlers = {}
        for rpc in SERVICE.methods_by_name:
            codec = (getattr(pb, f"{rpc}Request").FromString, getattr(pb, f"{rpc}Response").SerializeToString)
            if rpc in unary:
                handlers[rpc] = grpc.unary_unary_rpc_method_handler(self._unary(rpc, unary[rpc]), *codec)
            else:
                streaming = self._streaming(rpc, unary[rpc.removesuffix("Stream")])
                handlers[rpc] = grpc.unary_stream_rpc_method_handler(streaming, *codec)
        return grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)

    def _unary(self, rpc: str, handle: Handler) -> Callable[[Any, grpc.ServicerContext], Any]:
        def answer(request: Any, context: grpc.ServicerContext) -> Any:
            with self._call(rpc, request, context) as job:
                return handle(request, job)

        return answer

    def _streaming(self, rpc: str, handle: Handler) -> Callable[[Any, grpc.ServicerContext], Iterator[Any]]:
        update = getattr(pb, f"{rpc}Response")

        def answer(envelope: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with self._call(rpc, envelope.request, context) as job, ThreadPoolExecutor(1) as beside:
                response = beside.submit(handle, envelope.request, job)
                while wait([response], PROGRESS_SECONDS).not_done:
                    yield update(progress=pb.Progress(done=job.done, planned=job.planned))
                last = update(response=response.result())
            yield last

        return answer

    @contextlib.contextmanager
    def _call(self, rpc: str, request: Any, context: grpc.ServicerContext) -> Iterator[Job]:
        job = Job()
        # gRPC lets a handler run on after a deadline or a cancel; both end the RPC and so call this.
        if not context.add_callback(job.cancel):
            job.cancel()
        name = getattr(request, "model", "")
        model = name if name in self._store.models else ""
        started, code = time.perf_counter(), grpc.StatusCode.CANCELLED
        try:
            yield job
            code = grpc.StatusCode.OK
        except Exception as failure:
            code, message = _status(rpc, failure)
            context.abort(code, message.encode(errors="replace")[:LONGEST_MESSAGE].decode(errors="ignore"))
        finally:
            if code == grpc.StatusCode.CANCELLED and context.time_remaining() < 0.01:
                code = grpc.StatusCode.DEADLINE_EXCEEDED
            self._metrics.calls.labels(rpc, model, code.name).inc()
            self._metrics.latency.labels(rpc, model).observe(time.perf_counter() - started)
            if job.forwards:
                self._metrics.forwards.labels(model).inc(job.forwards)


def _status(rpc: str, failure: Exception) -> tuple[grpc.StatusCode, str]:
    for kind, code in CODES.items():
        if isinstance(failure, kind):
            return code, str(failure)
    log.error("%s failed", rpc, exc_info=failure)
    return grpc.StatusCode.INTERNAL, "the server failed; its log has the cause"
