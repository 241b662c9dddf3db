import contextlib
import itertools
import os
import threading
from pathlib import Path

import numpy as np
import pytest
import trustme
from hypothesis import settings

import masklight
from masklight.devices.device import open_device
from masklight_cli.demo.samples import MODEL, sample_chips
from masklight_client import Client
from masklight_server.server import Server
from masklight_server.settings import Settings
from masklight_server.store import Store
from tests import graphs

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """Third-party chips, models and files, which can't be part of the repository."""
    folder = os.environ.get("MASKLIGHT_TEST_DATA", "")
    if not (folder and Path(folder).is_dir()):
        pytest.skip("MASKLIGHT_TEST_DATA names no folder")
    return Path(folder)


@pytest.fixture
def load(tmp_path):
    """Save a graph with its contract, and load it."""
    numbers = itertools.count()

    def save_and_load(graph, contract="", **options):
        path = graphs.save(graph, tmp_path / f"model{next(numbers)}.onnx", contract)
        return masklight.load(path, **{"device": "cpu"} | options)

    return save_and_load


@pytest.fixture(scope="session")
def simulated():
    return masklight.load(MODEL, device="cpu")


@pytest.fixture(scope="session")
def tank():
    return sample_chips()[0]


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for source in (MODEL, MODEL.with_suffix(".toml")):
        (folder / source.name).write_bytes(source.read_bytes())
    graphs.save(graphs.cnn(), folder / "colour.onnx", 'fit = "resize"')
    graphs.save(graphs.any_size(), folder / "radar.onnx", 'sar = {detect = "magnitude", clip = [0, 2]}')
    graphs.save(graphs.affine(np.ones((2, 1, 8, 8)), [-1e-3, 1], "Log"), folder / "nan.onnx", 'output = "logits"')
    (folder / "broken.onnx").write_bytes(b"half of a model")
    return folder


@pytest.fixture(scope="session")
def server(model_folder):
    with Server(model_folder, open_device("cpu"), masklight.Limits(), Settings(metrics_port=0)) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with Client(server.address) as connected:
        yield connected


@pytest.fixture
def start_server(simulated):
    """Start another server in this process, of the demo's model or a folder, that follows its files."""
    with contextlib.ExitStack() as stack:

        def start(folder=None, limits=None, **settings):
            models = folder or Store({"simulated": simulated})
            device = simulated.black_box.network.device
            server = stack.enter_context(
                Server(models, device, limits or masklight.Limits(), Settings(metrics_port=0, **settings))
            )
            upkeep = threading.Thread(target=server.keep_up, args=[stopping := threading.Event(), 0.03])
            upkeep.start()
            stack.callback(upkeep.join)
            stack.callback(stopping.set)
            return server

        yield start


@pytest.fixture
def pki(tmp_path):
    """Files of an authority, and of a server and a client that it vouches for."""
    authority = trustme.CA()
    files = {name: tmp_path / name for name in ("ca.crt", "tls.crt", "tls.key", "client.pem")}
    certificate = authority.issue_cert("localhost", "127.0.0.1")
    authority.cert_pem.write_to_path(files["ca.crt"])
    certificate.cert_chain_pems[0].write_to_path(files["tls.crt"])
    certificate.private_key_pem.write_to_path(files["tls.key"])
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(files["client.pem"])
    return files | {"authority": authority}
