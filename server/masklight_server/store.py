"""The models that a server offers, by name."""

import logging
from collections.abc import Mapping
from pathlib import Path

import masklight
from masklight import Limits, MasklightError, Model, ModelError

log = logging.getLogger(__name__)


class UnknownModel(MasklightError):
    pass


class Store:
    def __init__(self, models: Mapping[str, Model], failures: Mapping[str, str] | None = None) -> None:
        self.models = dict(models)
        self.failures = dict(failures or {})  # why each of the other files didn't load

    def get(self, name: str) -> Model:
        if name in self.models:
            return self.models[name]
        if name in self.failures:
            raise ModelError(f"model: {name} didn't load: {self.failures[name]}")
        raise UnknownModel(f"model: there is no {name!r:.80}; choose among {', '.join(self.models)}")


def load_folder(folder: Path, device: str, limits: Limits) -> Store:
    """Load and warm each `.onnx` file. One that fails doesn't keep the others from being served."""
    store = Store({})
    for path in sorted(folder.glob("*.[oO][nN][nN][xX]")):
        try:
            model = masklight.load(path, device=device, limits=limits)
            model.warm_up()
        except ModelError as failure:
            store.failures[path.stem] = str(failure)
            log.error("can't serve %r: %s", path.stem, failure)
        else:
            store.models[model.name] = model
            log.info("loaded %r on %s", model.name, model.device)
    if not store.models:
        raise ModelError(
            f"no .onnx file in {folder} could be served" if store.failures else f"{folder} has no .onnx file"
        )
    return store
