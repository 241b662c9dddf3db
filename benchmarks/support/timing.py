"""Times that can be compared: taken in turn within one run, beside the bare forwards."""

import contextlib
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import onnxruntime as ort

from masklight_client import Client
from tests.processes import serving

SETTLE_SECONDS = 0.05  # onnxruntime's own threads spin for a while after a run


def medians(tasks, rounds, settle=SETTLE_SECONDS, *, warm=False):
    """Each task's median seconds. The tasks take turns, so that a slow spell of the machine falls on all of them.

    Unless they are `warm`, a first round doesn't count.
    """
    times = {name: [] for name in tasks}
    for _ in range(rounds + (not warm)):
        for name, task in tasks.items():
            time.sleep(settle)
            started = time.perf_counter()
            task()
            times[name].append(time.perf_counter() - started)
    return {name: float(np.median(seconds[-rounds:])) for name, seconds in times.items()}


def bare_forwards(path, tensor, batches=(1, 8, 16, 32)):
    """A function that runs N ready-made images through onnxruntime, in the fastest way found.

    It tries each batch size with onnxruntime's own threads, and with one-thread runs side by side on every core.
    """
    cores = joblib.cpu_count()
    pool = ThreadPoolExecutor(cores)

    def way(session, spread, batch):
        name, images = session.get_inputs()[0].name, np.repeat(tensor[None], batch, axis=0)
        return lambda count: list(
            spread(lambda start: session.run(None, {name: images[: count - start]}), range(0, count, batch))
        )

    ways = {}
    for threads, spread in ((cores, map), (1, pool.map)):
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        ways |= {(threads, batch): way(session, spread, batch) for batch in batches}
    trial = 2 * cores * max(batches)
    seconds = medians({key: lambda run=run: run(trial) for key, run in ways.items()}, rounds=3)
    return ways[min(seconds, key=seconds.get)]


@contextlib.contextmanager
def served(folder, *arguments, **options):
    """A server process on loopback, and a client of it."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving(Path(scratch) / "log", "--models", folder, *arguments, **options) as server,
        Client(server.address) as client,
    ):
        yield server, client


def peak_megabytes(pid):
    """Linux only."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024
