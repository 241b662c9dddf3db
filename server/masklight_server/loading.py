"""Loads a model as a server needs it: warm, within its memory, and without hanging."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import masklight
from masklight import Job, Limits, Model, ModelError
from masklight_server.folder import TryLater
from masklight_server.memory import MIB, Memory, NoMemory


class _LoadJob(Job):
    def __init__(self, memory: Memory, batch_timeout: float) -> None:
        super().__init__()
        self.batch_timeout = batch_timeout
        self._memory = memory

    def reserving(self, size: int, batches: Sequence[int] = ()) -> contextlib.AbstractContextManager[None]:
        return self._memory.reserving(self, size, batches, model=True)


def load_to_serve(path: Path, device: str, limits: Limits, memory: Memory, batch_timeout: float) -> Model:
    job = _LoadJob(memory, batch_timeout)
    try:
        model = masklight.load(path, device=device, limits=limits, job=job)
        model.warm_up(job)
    except NoMemory as lack:
        if lack.needed <= lack.room:
            raise TryLater from None
        raise ModelError(
            f"{lack} to load, and the server has {max(0, lack.room) / MIB:,.0f} MiB; give it more"
        ) from None
    model.info()  # looks for the feature layers now, rather than in every first ListModels at once
    return model
