"""Keeps gRPC's health and reflection services from taking the threads, or the memory, that calls need."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection

from masklight_server.callers import Callers

THREADS = 8  # for each of the two


class SideServices(grpc.ServerInterceptor):
    def __init__(self, callers: Callers) -> None:
        self._callers = callers
        self._pools = {name: ThreadPoolExecutor(THREADS) for name in (health.SERVICE_NAME, reflection.SERVICE_NAME)}

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        handler = continuation(handler_call_details)
        service = handler_call_details.method.lstrip("/").partition("/")[0]
        pool = self._pools.get(service)
        if not (handler and pool):
            return handler
        behaviour = handler.unary_unary or handler.unary_stream or handler.stream_stream

        def answer(requests: Iterator[Any], context: grpc.ServicerContext, *callback: Any) -> Any:
            def receive() -> Any:
                with self._callers.waiting(object(), context, receiving=True, side_service=service):
                    return next(requests, None)

            return behaviour(iter(receive, None) if handler.request_streaming else receive(), context, *callback)

        vars(answer).update(
            experimental_thread_pool=pool,
            experimental_non_blocking=getattr(behaviour, "experimental_non_blocking", False),
        )
        streams = handler.response_streaming
        make: Any = grpc.stream_stream_rpc_method_handler if streams else grpc.stream_unary_rpc_method_handler
        return make(answer, handler.request_deserializer, handler.response_serializer)
