"""Every explainer's time, forwards and memory. Each has a warm process of its own and all the cores, in its turn."""

import contextlib
import functools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import joblib

from benchmarks.maps.panel import our_name
from benchmarks.maps.peers import peer_process
from benchmarks.support.timing import medians, peak_megabytes, served


@dataclass(frozen=True)
class Cost:
    seconds: float
    forwards: int
    megabytes: float


def costs(suite, case):
    tasks, forwards, pids, processes = {}, {}, {}, {}

    def ours(masks):
        found = client.explain(suite.path.stem, case.tensor, input="model", masks=masks, seed=case.seed)
        forwards[our_name(masks)] = found.forwards

    def theirs(peer):
        _, forwards[str(peer)] = processes[peer.name][1](suite.path, peer, case)

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for file in suite.path.parent.glob(f"{suite.path.stem}.*"):
            (folder / file.name).write_bytes(file.read_bytes())
        server, client = stack.enter_context(served(folder, "--device", "cpu"))
        for masks in suite.our_masks:
            tasks[our_name(masks)], pids[our_name(masks)] = functools.partial(ours, masks), server.process.pid
        ours(masks)
        for peer in suite.peers:
            if peer.name not in processes:
                processes[peer.name] = stack.enter_context(peer_process(joblib.cpu_count()))
                theirs(peer)
            tasks[str(peer)], pids[str(peer)] = functools.partial(theirs, peer), processes[peer.name][0].pid
        seconds = medians(tasks, suite.rounds, warm=True)
        return {name: Cost(seconds[name], forwards[name], peak_megabytes(pids[name])) for name in tasks}
