"""The base of all errors, and the reasons by which a program tells them apart."""

import enum


class Reason(enum.StrEnum):
    """The same whether a call ran in the library or on a server."""

    INVALID_INPUT = "INVALID_INPUT"
    LIMIT_EXCEEDED = "LIMIT_EXCEEDED"
    MODEL_FAILED = "MODEL_FAILED"  # on this image, or while it was being loaded
    MODEL_CHANGED = "MODEL_CHANGED"  # its digest isn't the pinned one, or its endpoint has another version
    MODEL_NOT_LOADED = "MODEL_NOT_LOADED"
    UNKNOWN_MODEL = "UNKNOWN_MODEL"
    ENDPOINT_UNAVAILABLE = "ENDPOINT_UNAVAILABLE"
    DEVICE_FAILED = "DEVICE_FAILED"
    OVERLOADED = "OVERLOADED"
    CANCELLED = "CANCELLED"
    OTHER = "OTHER"

    @property
    def is_about_the_image(self) -> bool:
        """Whether the same call may well succeed with another image."""
        return self in (Reason.INVALID_INPUT, Reason.LIMIT_EXCEEDED, Reason.MODEL_FAILED)


class MasklightError(Exception):
    """The base of every error that the library or the SDK raises on purpose."""

    reason = Reason.OTHER
