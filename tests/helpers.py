"""Inputs, comparisons and probes that several test files need."""

import shutil
import socket
import urllib.request

import numpy as np
import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families
from skimage.transform import resize

from masklight.methods import METHODS
from masklight_cli.main import main

CAMS = [name for name, method in METHODS.items() if method.open_graph]
BLACK_BOX = [name for name in METHODS if name not in CAMS]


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
