"""Real server processes under load: overload, fairness, a long run of mixed calls, and failing replicas."""

import contextlib
import itertools
import random
import shutil
import signal
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import grpc
import numpy as np
import onnx
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.support import data
from benchmarks.support.tables import show
from benchmarks.support.timing import medians, peak_megabytes, served
from masklight_cli.demo.samples import sample_chips, save_samples
from masklight_client import Client, DeadlineExceeded, MasklightError, Overloaded
from tests.files import encoded
from tests.helpers import free_port, metric
from tests.processes import wait_until

SMALL = {"masks": 256}


def same(found, expected):
    return np.allclose(found.saliency, expected.saliency, rtol=0, atol=1e-4 * np.abs(expected.saliency).max())


def report(title, figures):
    show(title, ["figure", "value"], [[name, value] for name, value in figures.items()])


@click.group(help=__doc__)
def main():
    pass


@main.command()
@data.model_option("mstar_alexnet")
@data.images_option
@click.option("--clients", default=64)
@click.option("--seconds", default=20)
def overload(model, images, clients, seconds):
    """Clients offer ten times the capacity, and don't retry."""
    chips = data.stratified(images, 20)
    with served(model.parent) as (server, client), grpc.insecure_channel(server.address) as channel:
        started = time.perf_counter()
        expected = [client.explain(model.stem, chip, **SMALL) for chip in chips]
        capacity = len(chips) / (time.perf_counter() - started)
        alone, started = peak_megabytes(server.process.pid), time.perf_counter()
        turns = itertools.count()

        def offer():
            """Clients share one timetable, so that those who are free make up for those who wait."""
            outcomes = Counter()
            with Client(server.address, retries=0) as own:
                while (due := (turn := next(turns)) / (10 * capacity)) < seconds:
                    time.sleep(max(0, started + due - time.perf_counter()))
                    try:
                        found = own.explain(model.stem, chips[turn % len(chips)], **SMALL)
                        outcomes["right" if same(found, expected[turn % len(chips)]) else "wrong"] += 1
                    except MasklightError as failure:
                        outcomes["refused for overload" if isinstance(failure, Overloaded) else "other errors"] += 1
            return outcomes

        health, halfway = [], None
        with ThreadPoolExecutor(clients) as threads:
            offers = [threads.submit(offer) for _ in range(clients)]
            while not all(each.done() for each in offers):
                asked = time.perf_counter()
                health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
                health.append(time.perf_counter() - asked)
                halfway = halfway or (asked - started > seconds / 2 and peak_megabytes(server.process.pid))
                time.sleep(0.05)
        outcomes = sum((each.result() for each in offers), Counter())
        rate = outcomes["right"] / (time.perf_counter() - started)
        last = peak_megabytes(server.process.pid)
        figures = {name: outcomes[name] for name in ("right", "refused for overload", "wrong", "other errors")} | {
            "offered, × one client's rate": f"{outcomes.total() / seconds / capacity:.1f}",
            "completed, × one client's rate": f"{rate / capacity:.2f}",
            "health, median and slowest ms": f"{1000 * np.median(health):.1f}, {1000 * max(health):.0f}",
            "peak MB: alone, halfway, at the end": f"{alone:.0f}, {halfway:.0f}, {last:.0f}",
        }
    report(f"{clients} clients on {model.stem}", figures)


@main.command()
@data.model_option("mstar_alexnet")
@data.images_option
def fairness(model, images):
    """Small calls beside two large ones, and then abandoned calls."""
    (chip,) = data.stratified(images, 1)
    figures = {}
    with served(model.parent, "--max-queued-seconds", 1000, "--max-calls", 64) as (server, client):

        def in_flight():
            return metric(server.metrics_url, "masklight_calls_in_flight")

        def call(method):
            return client.explain(model.stem, chip, method=method, **SMALL)

        calls = {method: lambda method=method: call(method) for method in ("auto", "rise")}
        idle, expected = medians(calls, 5), call("auto")
        with ThreadPoolExecutor(2) as threads, Client(server.address, retries=0) as other:
            large = [threads.submit(other.explain, model.stem, chip, method="rise", masks=20_000) for _ in range(2)]
            wait_until(lambda: in_flight() == 2)
            beside = medians(calls, 5)
            figures["the map equals the one made alone"] = same(call("auto"), expected)
            assert not any(each.done() for each in large)
        figures |= {f"{method}, × its idle time": f"{beside[method] / idle[method]:.2f}" for method in calls}

        def abandon(_):
            with contextlib.suppress(DeadlineExceeded):
                client.explain(model.stem, chip, method="rise", masks=20_000, timeout=1)

        wait_until(lambda: in_flight() == 0)
        with ThreadPoolExecutor(50) as threads:
            list(threads.map(abandon, range(50)))
        left = time.perf_counter()
        wait_until(lambda: in_flight() == 0 == metric(server.metrics_url, "masklight_queued_batches"))
        figures["seconds until idle after 50 abandoned calls"] = f"{time.perf_counter() - left:.2f}"
    report(f"Fairness on {model.stem}", figures)


@main.command()
@click.option("--calls", default=10_000)
def soak(calls):
    """Mixed calls on the demo's model, a tenth of them bad. The first tenth warms up."""
    chips = sample_chips()
    methods = ["auto", "rise", "rise", "c-rise", "mfpp", "lime", "grad-cam", "grad-cam++", "score-cam"]

    def call(number):
        rng = random.Random(number)
        chip = rng.choice(chips)
        image = rng.choice([np.asarray, encoded])(np.pad(chip.pixels, rng.randrange(40)))
        bad = [{"image": b"\x89PNG" * number}, {"model": f"m{number}"}, {"masks": -number}, {"timeout": 0.002}]
        options = {"model": "simulated", "image": image} | (rng.choice(bad) if number % 10 == 9 else {})
        method = {"method": rng.choice(methods), "masks": rng.randrange(2, 20), "seed": number}
        try:
            match rng.randrange(5):
                case 0:
                    client.evaluate(**method | options, segment=True, steps=rng.randrange(1, 9), thresholds=0.5)
                case 1:
                    list(client.explain_stream(**method | options))
                case 2:
                    client.explain(**method | options)
                case _:
                    client.predict(**options)
        except MasklightError as failure:
            return failure.code.name
        return "OK"

    with tempfile.TemporaryDirectory() as folder:
        save_samples(Path(folder))
        with served(folder) as (server, client), ThreadPoolExecutor(4) as threads:
            codes, sizes = Counter(), []
            for part in np.array_split(np.arange(calls), 10):
                codes.update(threads.map(call, part.tolist()))
                sizes.append(metric(server.metrics_url, "process_resident_memory_bytes") / 2**20)
    growth = {
        "MB after each tenth": " ".join(f"{size:.0f}" for size in sizes),
        "growth": f"{sizes[-1] / sizes[0] - 1:.1%}",
    }
    report(f"{calls:,} mixed calls", dict(codes) | growth)


@main.command()
@data.model_option("mstar_gapnet")
@data.images_option
def failover(model, images):
    """One of two replicas gets SIGTERM, comes back and gets SIGKILL, while the model is swapped."""
    (chip,) = data.stratified(images, 1)
    ports, done, outcomes = [free_port(), free_port()], threading.Event(), []
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for path in (model, model.with_suffix(".toml")):
            shutil.copyfile(path, folder / path.name)

        def start(port):
            return stack.enter_context(served(folder, "--port", port))[0]

        def is_busy(server):
            return metric(server.metrics_url, "masklight_calls_total", code="OK") >= 10

        def keep_calling():
            while not done.is_set():
                try:
                    outcomes.append(f"answers of {client.explain(model.stem, chip).provenance.model_digest[:8]}")
                except MasklightError as failure:
                    outcomes.append(f"failures, {failure.code.name}")

        _, victim = map(start, ports)
        client = stack.enter_context(Client([f"127.0.0.1:{port}" for port in ports]))
        threads = stack.enter_context(ThreadPoolExecutor(6))
        stack.callback(done.set)
        callers = [threads.submit(keep_calling) for _ in range(6)]
        wait_until(lambda: is_busy(victim))
        victim.process.send_signal(signal.SIGTERM)
        exit_code = victim.process.wait()
        swapped = onnx.load(model)
        swapped.doc_string = "the next version"
        onnx.save(swapped, folder / model.name)
        victim = start(ports[1])
        wait_until(lambda: is_busy(victim))
        victim.process.kill()
        enough = len(outcomes) + 30
        wait_until(lambda: len(outcomes) > enough)
        done.set()
        for caller in callers:
            caller.result()
    failures = sum(outcome.startswith("failures") for outcome in outcomes)
    report("Two replicas", dict(Counter(outcomes)) | {"failures": failures, "exit code after SIGTERM": exit_code})


if __name__ == "__main__":
    main()
