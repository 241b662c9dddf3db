"""Keeps a store in step with a folder of model files."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from masklight import EndpointUnavailable, MasklightError, Model, ModelError
from masklight.backends.remote.backend import names_endpoint
from masklight_server.store import Store

log = logging.getLogger(__name__)

Stamps = dict[Path, tuple[int, ...] | None]

PATIENCE = 3.0  # seconds, after which a load goes on in the background and the next begins
ENDPOINT_RETRY = 2.0  # seconds between tries of an endpoint that didn't answer


class TryLater(MasklightError):
    """A load that failed only because the server is busy."""


class ModelFolder:
    """`on_load` gets a model's name, and "loaded", "failed" or "removed"."""

    def __init__(
        self, folder: Path, store: Store, load: Callable[[Path], Model], on_load: Callable[[str, str], None]
    ) -> None:
        self._folder = folder
        self._store = store
        self._load = load
        self._on_load = on_load
        self._tried: dict[str, Stamps] = {}  # each model's files, as they were when it was last read
        self._changed: dict[str, Stamps] = {}  # and at the last look, where they differed from that
        self._with_contract: set[str] = set()  # the served models that have one
        self._remote: set[str] = set()
        self._retry_at: dict[str, float] = {}  # for the endpoints that didn't answer
        self._loads: dict[str, threading.Thread] = {}

    def load_all(self) -> None:
        self.refresh(wait_for_copies=False)
        for load in self._loads.values():
            load.join()

    def refresh(self, *, wait_for_copies: bool = True) -> None:
        """Act on files that have changed, and then stayed as they are since the last call."""
        try:
            entries = sorted(path for path in self._folder.iterdir() if not path.name.startswith("."))
        except OSError as failure:
            log.error("can't list the models' folder, so nothing changes: %s", failure.strerror)
            return
        paths = {path.stem: path for path in entries if path.suffix.lower() == ".onnx"}
        # A remote model stays while its contract does, so that a broken edit counts as a failed reload.
        contracts = (path for path in entries if path.suffix == ".toml" and path.stem not in paths)
        paths |= {path.stem: path for path in contracts if path.stem in self._remote or names_endpoint(path)}
        self._remote = {name for name, path in paths.items() if path.suffix == ".toml"}
        # Any of these may hold a model's weights or labels.
        others = [path for path in entries if path.suffix.lower() not in (".onnx", ".toml")]
        before, self._changed = self._changed, {}
        self._loads = {name: load for name, load in self._loads.items() if load.is_alive()}
        for name in sorted({*paths, *self._tried.copy()} - self._loads.keys()):
            tried = self._tried.get(name)
            if tried is not None and name not in self._store.failures and _stamps(tried) == tried:
                continue
            own = [paths[name], paths[name].with_suffix(".toml")] if name in paths else []
            stamps = _stamps([*own, *others, *(tried or ())])
            if stamps == tried and time.monotonic() < self._retry_at.get(name, math.inf):
                continue
            if wait_for_copies and before.get(name) != stamps:
                self._changed[name] = stamps
            elif name in paths:
                self._loads[name] = load = threading.Thread(
                    target=self._replace, args=[paths[name], stamps], daemon=True
                )
                load.start()
                load.join(PATIENCE)
            else:
                self._remove(name)

    def _replace(self, path: Path, stamps: Stamps) -> None:
        """Calls that have begun keep the old model, and so does the store unless the new one loads and runs."""
        name, contract = path.stem, path.with_suffix(".toml")
        self._retry_at.pop(name, None)
        try:
            if name in self._with_contract and not stamps[contract]:
                raise ModelError(f"{contract.name} has gone; put it back, or leave an empty one if none is needed")
            model = self._load(path)
        except TryLater:
            return
        except Exception as failure:  # one model's fault must not stop the others
            expected = isinstance(failure, MasklightError)
            reason = str(failure) if expected else "the server's log has the cause"
            log.error("can't serve %r: %s", name, reason, exc_info=None if expected else failure)
            self._tried[name] = stamps
            if isinstance(failure, EndpointUnavailable):
                self._retry_at[name] = time.monotonic() + ENDPOINT_RETRY
            self._store.fail(name, reason)
            self._on_load(name, "failed")
            return
        files = _stamps(model.black_box.files)
        if any(stamps.get(file, stamp) != stamp for file, stamp in files.items()):
            return  # it changed while it was read
        self._tried[name] = files
        if stamps[contract]:
            self._with_contract.add(name)
        self._store.put(name, model)
        log.info("loaded %r on %s, digest %s", name, model.device, model.black_box.digest)
        self._on_load(name, "loaded")

    def _remove(self, name: str) -> None:
        self._store.put(name, None)
        self._with_contract.discard(name)
        self._retry_at.pop(name, None)
        del self._tried[name]
        log.info("removed %r", name)
        self._on_load(name, "removed")


def _stamps(files: Iterable[Path]) -> Stamps:
    def stamp(file: Path) -> tuple[int, ...] | None:
        try:
            status = file.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    return {file: stamp(file) for file in files}
