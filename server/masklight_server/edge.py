"""The gRPC edge: admission, cancellation, progress, status codes, metrics and logs, for every RPC in one place."""

import contextlib
import functools
import logging
import re
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import grpc
from google.protobuf.message import DecodeError

import masklight
from masklight import Job
from masklight_client import InvalidArgument
from masklight_client.errors import REQUEST_ID, RETRY_DELAY
from masklight_client.v1 import masklight_pb2 as pb
from masklight_client.wire import SERVICE
from masklight_server.admission import Admission, Overloaded
from masklight_server.metrics import Metrics
from masklight_server.reasoning import Reasoning
from masklight_server.service import Service
from masklight_server.store import Store, UnknownModel
from masklight_server.workload import expected_forwards

log = logging.getLogger(__name__)

Handler = Callable[[Any, Job], Any]

CODES: dict[type[Exception], grpc.StatusCode] = {
    masklight.InvalidInput: grpc.StatusCode.INVALID_ARGUMENT,
    InvalidArgument: grpc.StatusCode.INVALID_ARGUMENT,  # from the wire format, which the SDK shares
    UnknownModel: grpc.StatusCode.NOT_FOUND,
    Overloaded: grpc.StatusCode.RESOURCE_EXHAUSTED,
    masklight.ModelError: grpc.StatusCode.FAILED_PRECONDITION,
    masklight.DigestMismatch: grpc.StatusCode.FAILED_PRECONDITION,
    masklight.Cancelled: grpc.StatusCode.CANCELLED,
    grpc.RpcError: grpc.StatusCode.CANCELLED,  # the caller left before its request was whole
}
LONGEST_MESSAGE = 2000  # bytes, which travel at up to three times that; past 8 KiB gRPC drops the status
PROGRESS_SECONDS = 0.1


class Edge:
    def __init__(self, store: Store, admission: Admission, metrics: Metrics, workers: int) -> None:
        self._store = store
        self._admission = admission
        self._metrics = metrics
        self._workers = workers

    def handlers(self) -> grpc.GenericRpcHandler:
        """Each takes its one request as a stream, which leaves it unread until the call has a ticket."""
        service = Service(self._store, Reasoning(self._metrics.registry))
        handlers: dict[str, Any] = {}
        for rpc, method in SERVICE.methods_by_name.items():
            handle = getattr(service, re.sub(r"\B([A-Z])", r"_\1", rpc).lower())
            streams = method.server_streaming
            make: Any = grpc.stream_stream_rpc_method_handler if streams else grpc.stream_unary_rpc_method_handler
            answer = functools.partial(self._stream if streams else self._unary, rpc, handle)
            handlers[rpc] = make(answer, response_serializer=getattr(pb, f"{rpc}Response").SerializeToString)
        return grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)

    def count_unauthenticated(self, path: str) -> None:
        rpc = path.rpartition("/")[2]
        self._metrics.calls.labels(rpc if rpc in SERVICE.methods_by_name else "other", "", "UNAUTHENTICATED").inc()

    def _unary(self, rpc: str, handle: Handler, messages: Iterator[bytes], context: grpc.ServicerContext) -> Any:
        with self._call(rpc, messages, context) as (request, job):
            return handle(request, job)

    def _stream(self, rpc: str, handle: Handler, messages: Iterator[bytes], context: grpc.ServicerContext) -> Any:
        update = getattr(pb, f"{rpc}Response")
        with self._call(rpc, messages, context) as (envelope, job), ThreadPoolExecutor(1) as beside:
            responses = handle(envelope, job)
            while True:
                response = beside.submit(next, responses, None)
                while wait([response], PROGRESS_SECONDS).not_done:
                    yield update(progress=pb.Progress(done=job.done, planned=job.planned))
                if response.result() is None:
                    return
                yield update(progress=pb.Progress(done=job.done, planned=job.planned), response=response.result())

    @contextlib.contextmanager
    def _call(self, rpc: str, messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[tuple[Any, Job]]:
        job, started = Job(), time.perf_counter()
        # gRPC lets a handler run on after a deadline or a cancel; both end the RPC and so call this.
        if not context.add_callback(job.cancel):
            job.cancel()
        given = str(dict(context.invocation_metadata()).get(REQUEST_ID, ""))[:128]
        request_id = re.sub(r"[^ -~]", "?", given) or uuid.uuid4().hex  # gRPC sends printable ASCII only
        context.set_trailing_metadata(((REQUEST_ID, request_id),))
        name, code = "", grpc.StatusCode.CANCELLED
        try:
            with self._admission.ticket(job) as ticket:
                message, size = _read(rpc, messages)
                request = getattr(message, "request", message)
                if model := self._store.models.get(getattr(request, "model", "")):
                    name, forwards = model.name, expected_forwards(request, model)
                    self._admission.admit(ticket, size, forwards, forwards * model.seconds_a_forward)
                job.check()
                yield message, job
            code = grpc.StatusCode.OK
        except Exception as failure:
            code, text = _status(failure, request_id)
            if isinstance(failure, Overloaded):
                delay = str(round(1000 * failure.retry_after))
                context.set_trailing_metadata(((REQUEST_ID, request_id), (RETRY_DELAY, delay)))
            context.abort(code, text.encode(errors="replace")[:LONGEST_MESSAGE].decode(errors="ignore"))
        finally:
            if code == grpc.StatusCode.CANCELLED and context.time_remaining() < 0.01:
                code = grpc.StatusCode.DEADLINE_EXCEEDED
            self._record(rpc, name, code.name, request_id, time.perf_counter() - started, job)

    def _record(self, rpc: str, model: str, code: str, request_id: str, seconds: float, job: Job) -> None:
        metrics = self._metrics
        if job.forwards:
            metrics.forwards.labels(model).inc(job.forwards)
            metrics.queue_wait.observe(max(0, job.forward_seconds - job.account.seconds / self._workers))
        if code != "RESOURCE_EXHAUSTED":  # instant refusals would make an overloaded server look fast
            metrics.latency.labels(rpc, model).observe(seconds)
        metrics.calls.labels(rpc, model, code).inc()
        fields = {"request_id": request_id, "rpc": rpc, "model": model, "code": code, "forwards": job.forwards}
        log.info("call", extra={"fields": fields | {"seconds": round(seconds, 4)}})


def _read(rpc: str, messages: Iterator[bytes]) -> tuple[Any, int]:
    content = next(messages, b"")
    try:
        return getattr(pb, f"{rpc}Request").FromString(content), len(content)
    except DecodeError:
        raise masklight.InvalidInput(f"the message is no {rpc}Request") from None


def _status(failure: Exception, request_id: str) -> tuple[grpc.StatusCode, str]:
    for kind, code in CODES.items():
        if isinstance(failure, kind):
            return code, str(failure)
    log.error("a call failed", exc_info=failure, extra={"fields": {"request_id": request_id}})
    return grpc.StatusCode.INTERNAL, f"the server failed; its log has the cause, under the request id {request_id}"
