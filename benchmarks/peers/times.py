"""Every explainer's time, forwards and memory. Each has a warm process of its own and all the cores, in its turn."""

import contextlib
import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import joblib

from benchmarks.peers.explainers import Classifier
from benchmarks.peers.scores import OURS
from benchmarks.support.timing import bare_forwards, medians, peak_megabytes

BARE = "bare forwards"
WARMING_MASKS = 64
TIMED_ONLY = {"rise": {"method": "rise", "masks": 2000}}


@dataclass(frozen=True)
class Cost:
    seconds: float
    forwards: int
    megabytes: float | None


@functools.cache
def _classifier(model):
    return Classifier(model, joblib.cpu_count())


def _run_peer(model, peer, tensor, target, settings):
    classify = _classifier(model)
    before = classify.forwards
    peer.explain(classify, tensor, target, 0, **settings)
    return classify.forwards - before


def costs(server, client, suite, image, rounds):
    tensor, model = suite.prepare(image), suite.model.stem
    target = client.predict(model, tensor, input="model").target
    bare, forwards, processes = bare_forwards(suite.model, tensor, (1, 4, 16)), {BARE: 2000}, {}
    tasks = {BARE: functools.partial(bare, forwards[BARE])}

    def ours(name, options):
        forwards[name] = client.explain(model, tensor, input="model", **options).forwards

    def theirs(pool, peer, settings):
        forwards[peer.name] = pool.submit(_run_peer, suite.model, peer, tensor, target, settings).result()

    with contextlib.ExitStack() as pools:
        for name, options in (OURS | TIMED_ONLY).items():
            ours(name, options | {"masks": WARMING_MASKS})
            tasks[name], processes[name] = functools.partial(ours, name, options), server.process.pid
        for peer in suite.peers:
            pool = pools.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            theirs(pool, peer, peer.settings | {"masks": WARMING_MASKS} if "masks" in peer.settings else peer.settings)
            tasks[peer.name] = functools.partial(theirs, pool, peer, peer.settings)
            processes[peer.name] = pool.submit(os.getpid).result()
        seconds = medians(tasks, rounds, warm=True)
        megabytes = {name: peak_megabytes(pid) for name, pid in processes.items()}
    return {name: Cost(seconds[name], forwards[name], megabytes.get(name)) for name in tasks}
