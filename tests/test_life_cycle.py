"""Models that come, change and go, and a device that fails."""

import threading

import numpy as np
import pytest

import masklight
from masklight import DeviceError, Limits
from masklight.devices.device import Device
from masklight_client import Client, FailedPrecondition, NotFound
from masklight_server.folder import ModelFolder
from masklight_server.server import Server
from masklight_server.settings import Settings
from masklight_server.store import Store
from tests import graphs
from tests.helpers import fetch, metric, noise
from tests.processes import wait_until

WHITE = np.ones((8, 8))


def scoring(score):
    return graphs.linear(np.full((8, 8), score / 64))


@pytest.fixture
def watched(tmp_path):
    """A store, the changes to it so far, and a function that looks at the folder as often as a change needs."""
    store, changes = Store(), []
    folder = ModelFolder(tmp_path, store, masklight.load, lambda name, outcome: changes.append(outcome))

    def look(times=2):
        for _ in range(times):
            folder.refresh()

    return store, changes, look


def test_a_file_is_read_once_it_has_stopped_changing_and_only_then(watched, tmp_path):
    store, changes, look = watched
    content = scoring(0.9).SerializeToString()
    for length in (100, 200, len(content)):
        (tmp_path / "m.onnx").write_bytes(content[:length])
        look(1)
        assert changes == []
    look(5)
    assert changes == ["loaded"]
    (tmp_path / "m.onnx").unlink()
    look(1)
    assert "m" in store.models
    look(5)
    assert (changes, store.models) == (["loaded", "removed"], {})


def test_a_changed_contract_or_label_file_takes_effect_and_a_broken_one_does_not(watched, tmp_path):
    store, changes, look = watched
    graphs.save(scoring(0.9), tmp_path / "m.onnx", 'labels = "labels.txt"')
    look()
    with pytest.raises(Exception, match=r"m didn't load: m\.toml: can't read labels\.txt"):
        store.get("m")
    for labels, expected in (("a\nb", "a"), ("c\nd", "c"), ("only one", "c"), ("e\nf", "e")):
        (tmp_path / "labels.txt").write_text(labels)
        look(4)
        assert store.get("m").predict(WHITE).label == expected
    assert changes == ["failed", "loaded", "loaded", "failed", "loaded"]


def test_a_half_copied_weights_file_leaves_the_old_model_whole(watched, tmp_path):
    store, changes, look = watched
    graphs.save_rewritten(graphs.cnn(), "external-data", tmp_path)
    look()
    expected = store.get("external-data").predict(noise(24, 32)).outputs
    with (tmp_path / "weights.bin").open("r+b") as weights:
        weights.write(bytes(2000))
        weights.truncate()
    look()
    assert changes == ["loaded", "failed"]
    np.testing.assert_array_equal(store.get("external-data").predict(noise(24, 32)).outputs, expected)


def test_models_come_change_and_go_without_a_failed_call(start_server, tmp_path):
    server = start_server(tmp_path)
    readiness, liveness = (server.metrics_url.replace("metrics", name) for name in ("readyz", "healthz"))
    assert (fetch(readiness)[0], fetch(liveness)[0]) == (503, 200)
    graphs.save(scoring(0.9), tmp_path / "m.onnx")
    wait_until(lambda: fetch(readiness)[0] == 200)

    with Client(server.address, retries=0) as client:

        def score():
            return round(client.explain("m", WHITE, masks=9).score, 3)

        (tmp_path / "m.onnx").write_bytes(b"broken")
        wait_until(lambda: score() == 0.9 and metric(server.metrics_url, "masklight_models_failed"))
        assert [(info.name, info.error) for info in client.list_models()] == [("m", None)]
        digest = client.list_models()[0].digest
        graphs.save(scoring(0.7), tmp_path / "m.onnx")
        wait_until(lambda: score() == 0.7)
        with pytest.raises(FailedPrecondition, match="model_digest"):
            client.predict("m", WHITE, model_digest=digest)

        (tmp_path / "m.onnx").unlink()
        wait_until(lambda: fetch(readiness)[0] == 503)
        with pytest.raises(NotFound):
            score()
    assert metric(server.metrics_url, "masklight_model_loads_total", model="m", outcome="loaded") == 2


def test_only_a_lasting_device_error_ends_the_server(simulated):
    class Faltering(Device):
        script = iter([False, False, True, False, False, False, True])

        def check(self):
            if not next(self.script):
                raise DeviceError("an illegal memory access")

    server = Server(Store({"simulated": simulated}), Faltering("cpu", 1), Limits(), Settings())
    with server, pytest.raises(DeviceError):
        server.keep_up(threading.Event(), 0.001)
    assert list(Faltering.script) == [True]
