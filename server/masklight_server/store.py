"""The models that a server offers, by name."""

import threading
from collections.abc import Mapping

from masklight import MasklightError, Model, ModelError, Reason


class UnknownModel(MasklightError):
    reason = Reason.UNKNOWN_MODEL


class NotLoaded(ModelError):
    reason = Reason.MODEL_NOT_LOADED


class Store:
    """Its two mappings are replaced whole and never changed, so that calls can read them without a lock."""

    def __init__(self, models: Mapping[str, Model] | None = None) -> None:
        self.models = dict(models or {})
        self.failures: dict[str, str] = {}  # why each file's latest version didn't load
        self._changing = threading.Lock()

    def put(self, name: str, model: Model | None) -> None:
        """None removes it."""
        with self._changing:
            self.models = {other: each for other, each in sorted((self.models | {name: model}).items()) if each}
            self.failures = {other: reason for other, reason in self.failures.items() if other != name}

    def fail(self, name: str, reason: str) -> None:
        with self._changing:
            self.failures = self.failures | {name: reason}

    def get(self, name: str) -> Model:
        models, failures = self.models, self.failures
        if name in models:
            return models[name]
        if name in failures:
            raise NotLoaded(f"model: {name} didn't load: {failures[name]}")
        raise UnknownModel(f"model: there is no {name!r:.80}; choose among {', '.join(models) or 'none yet'}")
