"""A failed call raises a subclass of `MasklightError`."""

import grpc


class MasklightError(Exception):
    code: grpc.StatusCode = grpc.StatusCode.UNKNOWN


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
    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class Unavailable(MasklightError):
    code = grpc.StatusCode.UNAVAILABLE


class ServerError(MasklightError):
    """Any other status, which `code` gives."""


def from_status(failure: grpc.RpcError) -> MasklightError:
    kinds = (InvalidArgument, NotFound, FailedPrecondition, DeadlineExceeded, ResourceExhausted, Unavailable)
    error = next((kind for kind in kinds if kind.code == failure.code()), ServerError)(failure.details())
    error.code = failure.code()
    return error
