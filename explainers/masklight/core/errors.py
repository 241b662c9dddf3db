"""What can go wrong. Each message names the cause and, where there is one, the cure."""

from masklight_api import MasklightError as MasklightError
from masklight_api import Reason


class InvalidInput(MasklightError, ValueError):
    """An image, region, map, target or option that can't be used."""

    reason = Reason.INVALID_INPUT


class LimitExceeded(InvalidInput):
    """A request that is larger than the `Limits` allow."""

    reason = Reason.LIMIT_EXCEEDED


class ModelError(MasklightError):
    """A model or contract that can't be loaded, or a model that fails on an image."""

    reason = Reason.MODEL_FAILED


class Hung(ModelError):
    """One batch ran for longer than a server allows."""


class EndpointUnavailable(ModelError):
    """A remote model that can't be reached, or that refuses the credentials."""

    reason = Reason.ENDPOINT_UNAVAILABLE


class DigestMismatch(MasklightError):
    """The call was pinned to another model, or the model changed during the call."""

    reason = Reason.MODEL_CHANGED


class DeviceError(MasklightError):
    """The device that was asked for doesn't run."""

    reason = Reason.DEVICE_FAILED


class Cancelled(MasklightError):
    """The job was cancelled, or ran out of time."""

    reason = Reason.CANCELLED
