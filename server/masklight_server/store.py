"""The models that a server offers, by name."""

from collections.abc import Mapping

from masklight import MasklightError, Model, ModelError


class UnknownModel(MasklightError):
    pass


class Store:
    """Its two mappings are replaced whole and never changed, so that calls can read them without a lock."""

    def __init__(self, models: Mapping[str, Model] | None = None) -> None:
        self.models = dict(models or {})
        self.failures: dict[str, str] = {}  # why each file's latest version didn't load

    def get(self, name: str) -> Model:
        models, failures = self.models, self.failures
        if name in models:
            return models[name]
        if name in failures:
            raise ModelError(f"model: {name} didn't load: {failures[name]}")
        raise UnknownModel(f"model: there is no {name!r:.80}; choose among {', '.join(models) or 'none yet'}")
