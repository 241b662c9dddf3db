"""Inputs, comparisons and server processes that several test files need."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from dataclasses import dataclass

import numpy as np
import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families
from skimage.transform import resize

from masklight.methods import METHODS
from masklight_cli.main import main

CAMS = [name for name, method in METHODS.items() if method.open_graph]
BLACK_BOX = [name for name in METHODS if name not in CAMS]
MASKLIGHT = [sys.executable, "-m", "masklight_cli"]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def peak(saliency):
    return tuple(map(int, np.unravel_index(saliency.argmax(), saliency.shape)))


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


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def metric(url, name, **labels):
    """The sum of a metric's samples that have these labels."""
    samples = (sample for family in text_string_to_metric_families(fetch(url)[1]) for sample in family.samples)
    return sum(sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items())


def fetch(url):
    """The status and the text of a reply."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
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
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


@dataclass(frozen=True)
class ServerProcess:
    process: subprocess.Popen
    address: str
    metrics_url: str
    log: os.PathLike


@contextlib.contextmanager
def serving(log, *arguments, **environment):
    """`masklight serve` on free ports, as a process of its own that logs to a file."""
    environment = os.environ | {"MASKLIGHT_PORT": "0", "MASKLIGHT_METRICS_PORT": "0"} | environment
    with log.open("wb") as file, running(*MASKLIGHT, "serve", *arguments, stderr=file, env=environment) as process:

        def listening():
            assert process.poll() is None, log.read_text()
            return re.search(r"listening on (\S+), metrics at (\S+/metrics)", log.read_text())

        yield ServerProcess(process, *wait_until(listening, 120).groups(), log)
