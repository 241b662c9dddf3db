"""A failed call raises a subclass of `MasklightError`."""

from typing import Any

import grpc

import masklight_api
from masklight_api import Reason

REQUEST_ID = "x-request-id"
REASON = "masklight-reason"
RETRY_DELAY = "grpc-retry-pushback-ms"  # in the trailers of an overloaded server


class MasklightError(masklight_api.MasklightError):
    code: grpc.StatusCode = grpc.StatusCode.UNKNOWN
    request_id: str | None = None  # under which the server logged the call


class InvalidArgument(MasklightError):
    """The image, region, map, target or an option can't be used, or is over a limit."""

    code = grpc.StatusCode.INVALID_ARGUMENT
    reason = Reason.INVALID_INPUT


class NotFound(MasklightError):
    """No model has that name."""

    code = grpc.StatusCode.NOT_FOUND
    reason = Reason.UNKNOWN_MODEL


class FailedPrecondition(MasklightError):
    """The model didn't load, failed on this image, has another digest, or can't be reached. `reason` says which."""

    code = grpc.StatusCode.FAILED_PRECONDITION


class ModelNotLoaded(FailedPrecondition):
    reason = Reason.MODEL_NOT_LOADED


class DeadlineExceeded(MasklightError):
    code = grpc.StatusCode.DEADLINE_EXCEEDED
    reason = Reason.CANCELLED


class ResourceExhausted(MasklightError):
    """The message is too large, unless this is an `Overloaded`."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED
    reason = Reason.LIMIT_EXCEEDED


class Overloaded(ResourceExhausted):
    """The server has no room now."""

    reason = Reason.OVERLOADED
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
    error.reason = Reason.__members__.get(trailers.get(REASON, ""), error.reason)
    return error


def from_failure(reason: str, message: str) -> MasklightError:
    """The error of one image in a batch."""
    error = (FailedPrecondition if reason == Reason.MODEL_FAILED else InvalidArgument)(message)
    error.reason = Reason.__members__.get(reason, Reason.OTHER)
    return error
