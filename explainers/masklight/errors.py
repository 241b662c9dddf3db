"""What can go wrong. Each message names the cause and, where there is one, the cure."""


class MasklightError(Exception):
    """The base of every error that the library raises on purpose."""


class InvalidInput(MasklightError, ValueError):
    """An image, region, map, target or option that can't be used."""


class LimitExceeded(InvalidInput):
    """A request that is larger than the `Limits` allow."""


class ModelError(MasklightError):
    """A model or contract that can't be loaded, or a model that fails on an image."""


class DigestMismatch(MasklightError):
    """The call was pinned to another model file."""


class DeviceError(MasklightError):
    """The device that was asked for doesn't run."""


class Cancelled(MasklightError):
    """The job was cancelled, or ran out of time."""
