"""Inputs, comparisons and probes that several test files need."""

import contextlib
import json
import shutil
import socket
import subprocess
import threading
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families
from skimage.transform import resize

from masklight.backends.differentiable import check_differentiable
from masklight.core.workers import Account
from masklight.methods import METHODS
from masklight.running.inputs import read_inputs
from masklight_cli.main import main
from masklight_client import Client
from tests.processes import running, wait_until

BY_AUTOGRAD = [name for name, method in METHODS.items() if method.open_graph is check_differentiable]
FOR_CLASSIFIERS = [
    name for name, method in METHODS.items() if method.only_for != "detectors" and name not in BY_AUTOGRAD
]
CAMS = [name for name in FOR_CLASSIFIERS if METHODS[name].open_graph]
BLACK_BOX = [name for name in FOR_CLASSIFIERS if name not in CAMS]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def peak(saliency):
    return tuple(map(int, np.unravel_index(saliency.argmax(), saliency.shape)))


def inputs_of(model, image, **options):
    """The image and its regions as a call reads them."""
    return read_inputs(model.black_box, model.limits, image, (), options)


def seen(model, image, **options):
    """The tensor that the model gets."""
    return inputs_of(model, image, **options).chip.tensor


def rise_masks(masks):
    """RISE's masks from their cells and offsets, as its paper describes them."""
    grid = masks.cells.shape[1]
    large = [(grid + 1) * int(np.ceil(side / grid)) for side in masks.size]
    return np.stack(
        [
            resize(cells.astype(float), large, order=1, mode="edge")[top:, left:][: masks.size[0], : masks.size[1]]
            for cells, (top, left) in zip(masks.cells, masks.offsets, strict=True)
        ]
    )


def command(line, code=0, stream=None):
    """Run `masklight` in this process, and return what it printed: its errors, if it is meant to fail."""
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return getattr(result, stream or ("stderr" if code else "stdout"))


def metric(url, name, **labels):
    """The sum of a metric's samples that have these labels."""
    samples = (sample for family in text_string_to_metric_families(fetch(url)[1]) for sample in family.samples)
    return sum(sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items())


def fetch(url, token=None, tls=None):
    """The status and the text of a reply."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})
    try:
        with opener.open(request) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, ""
    except OSError:
        return None, ""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} isn't installed")


@contextlib.contextmanager
def workers_held(model, by=None):
    """No batch runs until the block ends, so calls stay in flight for as long as a test needs."""
    workers, release = model.black_box.network.device.workers, threading.Event()
    for _ in range(workers.count):
        workers.submit(release.wait, Account(), by or model.digest)
    try:
        yield
    finally:
        release.set()


@contextlib.contextmanager
def in_flight(server, model, count, image, **options):
    with ThreadPoolExecutor(count) as threads, workers_held(model), Client(server.address) as client:
        for _ in range(count):
            threads.submit(client.explain, "simulated", image, **options)
        wait_until(lambda: metric(server.metrics_url, "masklight_queued_batches") == count)
        yield


@contextlib.contextmanager
def prometheus(config, folder):
    """Runs one that scrapes often, and gives a function that says whether a query has a result."""
    (folder / "config.yml").write_text(yaml.safe_dump(config | {"global": {"scrape_interval": "250ms"}}))
    address = f"127.0.0.1:{free_port()}"

    def has_data(query):
        status, text = fetch(f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}")
        return status == 200 and any(np.isfinite(float(row["value"][1])) for row in json.loads(text)["data"]["result"])

    options = [f"--config.file={folder}/config.yml", f"--storage.tsdb.path={folder}", f"--web.listen-address={address}"]
    with running(program("prometheus"), *options, stderr=subprocess.DEVNULL):
        yield has_data
