"""Keeps a store in step with a folder of model files."""

import functools
import logging
from collections.abc import Callable, Iterable
from pathlib import Path

import masklight
from masklight import Limits, MasklightError
from masklight_server.store import Store

log = logging.getLogger(__name__)

Stamps = dict[Path, tuple[int, ...] | None]


class ModelFolder:
    """`on_load` gets a model's name, and "loaded", "failed" or "removed"."""

    def __init__(
        self, folder: Path, store: Store, device: str, limits: Limits, on_load: Callable[[str, str], None]
    ) -> None:
        self._folder = folder
        self._store = store
        self._load = functools.partial(masklight.load, device=device, limits=limits)
        self._on_load = on_load
        self._tried: dict[str, Stamps] = {}  # each model's files, as they were when it was last read
        self._changed: dict[str, Stamps] = {}  # and at the last look, where they differed from that

    def refresh(self, *, wait_for_copies: bool = True) -> None:
        """Act on files that have changed, and then stayed as they are since the last call."""
        try:
            entries = sorted(path for path in self._folder.iterdir() if not path.name.startswith("."))
        except OSError as failure:
            log.error("can't list the models' folder, so nothing changes: %s", failure.strerror)
            return
        paths = {path.stem: path for path in entries if path.suffix.lower() == ".onnx"}
        # Any of these may hold a model's weights or labels.
        others = [path for path in entries if path.suffix.lower() not in (".onnx", ".toml")]
        before, self._changed = self._changed, {}
        for name in sorted(paths.keys() | self._tried.keys()):
            tried = self._tried.get(name)
            if tried is not None and name not in self._store.failures and _stamps(tried) == tried:
                continue
            own = [paths[name], paths[name].with_suffix(".toml")] if name in paths else []
            stamps = _stamps([*own, *others, *(tried or ())])
            if stamps == tried:
                continue
            if wait_for_copies and before.get(name) != stamps:
                self._changed[name] = stamps
            elif name in paths:
                self._replace(name, paths[name], stamps)
            else:
                self._remove(name)

    def _replace(self, name: str, path: Path, stamps: Stamps) -> None:
        """Calls that have begun keep the old model, and so does the store unless the new one loads and runs."""
        store = self._store
        try:
            model = self._load(path)
            model.warm_up()
        except Exception as failure:  # one model's fault must not stop the others
            expected = isinstance(failure, MasklightError)
            reason = str(failure) if expected else "the server's log has the cause"
            log.error("can't serve %r: %s", name, reason, exc_info=None if expected else failure)
            store.failures, self._tried[name] = store.failures | {name: reason}, stamps
            self._on_load(name, "failed")
            return
        files = _stamps(model.classifier.files)
        if any(stamps.get(file, stamp) != stamp for file, stamp in files.items()):
            return  # it changed while it was read
        store.models = dict(sorted((store.models | {name: model}).items()))
        store.failures = {other: reason for other, reason in store.failures.items() if other != name}
        self._tried[name] = files
        log.info("loaded %r on %s, digest %s", name, model.device, model.digest)
        self._on_load(name, "loaded")

    def _remove(self, name: str) -> None:
        store = self._store
        store.models = {other: model for other, model in store.models.items() if other != name}
        store.failures = {other: reason for other, reason in store.failures.items() if other != name}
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
