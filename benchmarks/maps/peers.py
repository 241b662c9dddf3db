"""The peers run in processes of their own, in an environment of their own."""

import contextlib
import multiprocessing
from dataclasses import dataclass

from benchmarks.support import data
from tests.processes import running

PYTHON = data.OUT.parents[1] / ".venv-peers/bin/python"


@dataclass(frozen=True)
class Peer:
    name: str
    function: str  # in explainers.py
    settings: dict

    def __str__(self):
        return f"{self.name}, {self.settings.get('masks') or self.settings['windows']}"


@contextlib.contextmanager
def peer_process(threads):
    """The process, and a function that has it make a peer's map of a case. That also returns the forwards."""
    ours, theirs = multiprocessing.Pipe()

    def explain(model, peer, case):
        ours.send((str(model), threads, peer.function, (case.tensor, case.fill, case.target, case.seed), peer.settings))
        return ours.recv()

    with running(PYTHON, "-m", "benchmarks.maps.explainers", theirs.fileno(), pass_fds=[theirs.fileno()]) as process:
        theirs.close()
        yield process, explain
