"""A failed call raises a subclass of `MasklightError`."""

from typing import Any

import grpc

REQUEST_ID = "x-request-id"
RETRY_DELAY = "grpc-retry-pushback-ms"  # in the trailers of an overloaded server


class MasklightError(Exception):
    code: grpc.StatusCode = grpc.StatusCode.UNKNOWN
    request_id: str | None = None  # under which the server logged the call


class InvalidArgument(MasklightError):
    """The image, region, map, target or an option can't be used, or is over a limit."""

    code = grpc.StatusCode.INVALID_ARGUMENT


class NotFound(MasklightError):
    """No model has that name."""

    code = grpc.StatusCode.NOT_FOUND


class FailedPrecondition(MasklightError):
    """The model didn't load, failed on this image, or has another digest."""

    code = grpc.StatusCode.FAILED_PRECONDITION


class DeadlineExceeded(MasklightError):
    code = grpc.StatusCode.DEADLINE_EXCEEDED


class ResourceExhausted(MasklightError):
    """The message is too large, unless this is an `Overloaded`."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class Overloaded(ResourceExhausted):
    """The server has no room now."""

    retry_after = 0.0  # seconds


class Unauthenticated(MasklightError):
    code = grpc.StatusCode.UNAUTHENTICATED


class Unavailable(MasklightError):
    code = grpc.StatusCode.UNAVAILABLE


class ServerError(MasklightError):
    """Any other status, which `code` gives."""


def from_status(failure: grpc.RpcError) -> MasklightError:
    pairs: Any = failure.trailing_metadata() or ()
    trailers = dict(tuple(pairs))
    kind = next((kind for kind in MasklightError.__subclasses__() if kind.code == failure.code()), ServerError)
    error = kind(failure.details())
    if kind is ResourceExhausted and RETRY_DELAY in trailers:
        error = Overloaded(failure.details())
        error.retry_after = int(trailers[RETRY_DELAY]) / 1000
    error.code, error.request_id = failure.code(), trailers.get(REQUEST_ID)
    return error
