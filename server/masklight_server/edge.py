"""The gRPC edge: admission, cancellation, progress, status codes, metrics and logs, for every RPC in one place."""

import contextlib
import functools
import logging
import re
import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import grpc

import masklight
from masklight import Job
from masklight_client import InvalidArgument
from masklight_client.errors import REASON, REQUEST_ID, RETRY_DELAY
from masklight_client.v1 import masklight_pb2 as pb
from masklight_client.wire import SERVICE
from masklight_server.admission import Admission, Overloaded
from masklight_server.callers import Callers
from masklight_server.explanation_metrics import ExplanationMetrics
from masklight_server.metrics import Metrics
from masklight_server.parsing import parse_request
from masklight_server.service import Service
from masklight_server.store import Store, UnknownModel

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
    def __init__(self, store: Store, admission: Admission, callers: Callers, metrics: Metrics, workers: int) -> None:
        self._store = store
        self._admission = admission
        self._callers = callers
        self._metrics = metrics
        self._workers = workers

    def handlers(self) -> grpc.GenericRpcHandler:
        """Each is a stream both ways, which looks the same on the wire.

        So a request stays unread until its call is admitted, and the call lasts until its answer has been taken.
        """
        service = Service(self._store, ExplanationMetrics(self._metrics.registry))
        handlers: dict[str, Any] = {}
        for rpc, method in SERVICE.methods_by_name.items():
            handle = getattr(service, re.sub(r"\B([A-Z])", r"_\1", rpc).lower())
            responses = functools.partial(_with_progress, rpc) if method.server_streaming else _only
            handlers[rpc] = grpc.stream_stream_rpc_method_handler(
                functools.partial(self._answer, rpc, functools.partial(responses, handle))
            )
        return grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)

    def count_unauthenticated(self, path: str) -> None:
        rpc = path.rpartition("/")[2]
        self._metrics.calls.labels(rpc if rpc in SERVICE.methods_by_name else "other", "", "UNAUTHENTICATED").inc()

    def _answer(
        self, rpc: str, responses: Callable[..., Any], messages: Iterator[bytes], context: grpc.ServicerContext
    ) -> Iterator[bytes]:
        job, started = self._admission.new_ticket(), time.perf_counter()
        # gRPC lets a handler run on after a deadline or a cancel; both end the RPC and so call this.
        if not context.add_callback(job.cancel):
            job.cancel()
        given = str(dict(context.invocation_metadata()).get(REQUEST_ID, ""))[:128]
        request_id = re.sub(r"[^ -~]", "?", given) or uuid.uuid4().hex  # gRPC sends printable ASCII only
        context.set_trailing_metadata(((REQUEST_ID, request_id),))
        name, code = "", grpc.StatusCode.CANCELLED
        try:
            with self._admission.seated(job):
                message, size = self._receive(rpc, messages, context, job)
                request = getattr(message, "request", message)
                if model := self._store.models.get(getattr(request, "model", "")):
                    name = model.name
                    self._admission.admit(job, size, None if model.black_box.network.shares_workers else name)
                # Its images are copied out of the message.
                with job.reserving(size), contextlib.closing(responses(message, job)) as contents:
                    for content in contents:
                        with self._callers.waiting(job, context, receiving=False):
                            yield content
            code = grpc.StatusCode.OK
        except Exception as failure:
            code, text = _status(failure, request_id)
            context.set_code(code)
            context.set_details(text.encode(errors="replace")[:LONGEST_MESSAGE].decode(errors="ignore"))
            context.set_trailing_metadata(((REQUEST_ID, request_id), *_trailers(failure)))
            traceback.clear_frames(failure.__traceback__)  # frees its arrays now, not when the collector next runs
        finally:
            if code == grpc.StatusCode.CANCELLED and context.time_remaining() < 0.01:
                code = grpc.StatusCode.DEADLINE_EXCEEDED
            self._record(rpc, name, code.name, request_id, time.perf_counter() - started, job)

    def _receive(self, rpc: str, messages: Iterator[bytes], context: grpc.ServicerContext, job: Job) -> tuple[Any, int]:
        with self._callers.waiting(job, context, receiving=True):
            content = next(messages, None)
        # gRPC may end the stream of a cancelled call before it marks the call as cancelled.
        if content is None or job.cancelled:
            raise masklight.Cancelled("the call ended before its request came")
        with job.reserving(len(content)):
            return parse_request(rpc, content), len(content)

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


def _only(handle: Handler, request: Any, job: Job) -> Iterator[bytes]:
    yield handle(request, job).SerializeToString()


def _with_progress(rpc: str, handle: Handler, envelope: Any, job: Job) -> Iterator[bytes]:
    responses, kind = handle(envelope, job), getattr(pb, f"{rpc}Response")

    def update(response: Any = None) -> Any:
        return kind(progress=pb.Progress(done=job.done, planned=job.planned), response=response).SerializeToString()

    with ThreadPoolExecutor(1) as beside:
        while True:
            response = beside.submit(next, responses, None)
            while wait([response], PROGRESS_SECONDS).not_done:
                yield update()
            if response.result() is None:
                return
            yield update(response.result())


def _trailers(failure: Exception) -> Iterator[tuple[str, str]]:
    if isinstance(failure, masklight.MasklightError):
        yield REASON, failure.reason.value
    if isinstance(failure, Overloaded):
        yield RETRY_DELAY, str(round(1000 * failure.retry_after))


def _status(failure: Exception, request_id: str) -> tuple[grpc.StatusCode, str]:
    for kind, code in CODES.items():
        if isinstance(failure, kind):
            return code, str(failure)
    log.error("a call failed", exc_info=failure, extra={"fields": {"request_id": request_id}})
    return grpc.StatusCode.INTERNAL, f"the server failed; its log has the cause, under the request id {request_id}"
