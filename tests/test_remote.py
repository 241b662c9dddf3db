"""Models behind the Open Inference Protocol."""

import ssl
import threading
import time

import numpy as np
import onnxruntime as ort
import pytest
from scipy.special import softmax

import masklight
from masklight import DigestMismatch, EndpointUnavailable, ModelError, Reason
from masklight.backends.remote import backend, endpoint
from masklight_client import Client, FailedPrecondition
from tests import graphs
from tests.detector_graphs import picture, with_layout
from tests.endpoints import StandIn, mlserver
from tests.helpers import BLACK_BOX, free_port, noise
from tests.processes import wait_until
from tests.test_backends import assert_same_maps, halves

GREY = np.full((8, 8), 0.25)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlserver")
    with mlserver(folder, graphs.save(graphs.cnn(), folder / "cnn.onnx"), (3, 24, 32), {"cnn": 0}) as endpoints:
        yield endpoints


@pytest.fixture
def stand_in():
    with StandIn(halves, (1, 8, 8)) as running:
        yield running


@pytest.fixture
def remote(tmp_path):
    def save_and_load(url, keys=""):
        (tmp_path / "vendor.toml").write_text(f'endpoint = "{url}"\n{keys}')
        return masklight.load(tmp_path / "vendor.toml")

    return save_and_load


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(endpoint, "BACKOFF", (0.01, 0.02, 0.04))
    monkeypatch.setattr(endpoint, "REST", 0.05)
    monkeypatch.setattr(backend, "CHECK_EVERY", 0)


def test_mlserver_gives_the_files_audit(real, remote, load, tmp_path):
    images, regions = [noise(24, 32, 3, seed=seed) for seed in range(20)], [np.s_[10:14, 14:18]] * 20
    far, near = (
        masklight.audit(model, images, regions=regions, out=tmp_path / out, maps=False).summary
        for out, model in {"far": remote(real["grpc"].format("cnn")), "near": load(graphs.cnn())}.items()
    )
    assert (far["failed"], far["forwards"]) == (0, near["forwards"])
    assert far["score_without"] == pytest.approx(near["score_without"], abs=1e-5)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
@pytest.mark.parametrize("method", BLACK_BOX)
def test_mlserver_gives_the_files_map(method, protocol, real, remote, load):
    assert_same_maps(remote(real[protocol].format("cnn")), load(graphs.cnn()), method)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_an_unknown_model_is_named_as_such(protocol, real, remote):
    with pytest.raises(EndpointUnavailable, match="doesn't serve that model"):
        remote(real[protocol].format("other"))


def test_shapes_and_the_batch_limit_come_from_the_endpoint(stand_in, remote):
    model = remote(stand_in.url)
    assert (model.device, model.info().contract["size"]) == ("remote", [8, 8])
    found, expected = (
        each.explain(noise(8, 8), method="rise", masks=200) for each in (model, masklight.load(halves, channels=1))
    )
    np.testing.assert_allclose(found.saliency, expected.saliency, atol=1e-6)
    assert max(stand_in.batches) == StandIn.MOST_IMAGES


def test_as_many_batches_are_in_flight_as_the_contract_says(stand_in, remote):
    model, together = remote(stand_in.url, "concurrency = 12"), threading.Barrier(12, timeout=20)

    def once_all_are_here(batch):
        if len(batch) > 1:
            together.wait()
        return halves(batch)

    stand_in.function = once_all_are_here
    assert model.explain(GREY, method="rise", masks=12 * StandIn.MOST_IMAGES).forwards == 85


def test_passing_failures_are_retried_and_lasting_ones_reported(stand_in, remote):
    model = remote(stand_in.url)
    stand_in.failures = 3
    assert model.predict(GREY).probabilities == pytest.approx(softmax([1, -1]))
    stand_in.failures = 10**6
    with pytest.raises(EndpointUnavailable, match="doesn't answer: HTTP 503"):
        model.explain(GREY)
    stand_in.failures = 0
    time.sleep(endpoint.REST)
    assert model.predict(GREY).target == 0


def test_tls_and_a_rotated_token_come_from_files(pki, tmp_path, remote):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(pki["tls.crt"], pki["tls.key"])
    (tmp_path / "token").write_text("\ufefffirst\r\n")
    with StandIn(halves, (1, 8, 8), context) as secure:
        secure.token = "first"
        with pytest.raises(EndpointUnavailable, match="TLS failed"):
            remote(secure.url, 'token_file = "token"')
        model = remote(secure.url, 'token_file = "token"\nca = "ca.crt"')
        assert not {"endpoint", "token_file", "ca"} & model.info().contract.keys()
        secure.token = "second"
        with pytest.raises(EndpointUnavailable, match="refused the credentials"):
            model.predict(GREY)
        (tmp_path / "token").write_text("second")
        assert model.predict(GREY).target == 0


@pytest.mark.parametrize("version", ["2", "1"])
def test_a_replaced_model_gets_another_digest_with_or_without_a_new_version(version, stand_in, remote):
    model = remote(stand_in.url)
    before = model.digest
    stand_in.function, stand_in.version = lambda batch: -halves(batch), version
    with pytest.raises(DigestMismatch):
        model.predict(GREY, model_digest=before)
    after = model.predict(GREY)
    assert after.target == 1
    assert after.provenance.model_digest != before


@pytest.mark.parametrize("version", ["2", "1"])
def test_a_map_never_mixes_two_models(version, stand_in, remote):
    def replace_the_model(done, planned):
        if done > 50:
            stand_in.function, stand_in.version = lambda batch: -halves(batch), version

    with pytest.raises(DigestMismatch):
        remote(stand_in.url).explain(GREY, method="rise", masks=500, progress=replace_the_model)


@pytest.mark.parametrize(
    ("url", "keys", "message"),
    [
        ("127.0.0.1:1", "", "endpoint: give"),
        ("http://user:secret@127.0.0.1:1/v2/models/atr", "", "endpoint: give"),
        ("http://127.0.0.1:1/v2/models/atr", 'ca = "missing.pem"', "ca: there is no file"),
        ("http://127.0.0.1:1/v2/models/atr", 'ca = "vendor.toml"', "begin it with https"),
    ],
)
def test_a_wrong_contract_is_refused_before_any_request(url, keys, message, remote):
    with pytest.raises(ModelError, match=message):
        remote(url, keys)


def test_a_token_goes_in_the_clear_only_to_this_machine(stand_in, remote, monkeypatch):
    monkeypatch.setattr(endpoint, "LOOPBACK", endpoint.re.compile("none"))
    with pytest.raises(ModelError, match="would travel unencrypted"):
        remote(stand_in.url, 'token_file = "vendor.toml"')


@pytest.mark.parametrize("url", ["http://127.0.0.1:{}/v2/models/atr", "grpc://127.0.0.1:{}/atr"])
def test_a_dead_endpoint_is_reported(url, remote):
    with pytest.raises(EndpointUnavailable, match="doesn't answer"):
        remote(url.format(free_port()))


def test_a_server_serves_an_endpoint_whose_death_fails_only_its_own_calls(stand_in, tmp_path, start_server):
    stand_in.failures = 10**6
    (tmp_path / "vendor.toml").write_text(f'endpoint = "{stand_in.url}"\nlabels = ["left", "right"]')
    (tmp_path / "stray.toml").write_text('labels = ["a", "b"]')
    graphs.save(graphs.linear(np.ones((8, 8)) / 64), tmp_path / "local.onnx")
    with Client(start_server(tmp_path).address) as client:
        assert {info.name: bool(info.error) for info in client.list_models()} == {"local": False, "vendor": True}
        stand_in.failures = 0
        wait_until(lambda: not any(info.error for info in client.list_models()))
        assert client.explain("vendor", GREY).label == "left"

        stand_in.failures = 10**6
        with pytest.raises(FailedPrecondition, match="doesn't answer") as raised:
            client.explain("vendor", GREY)
        assert raised.value.reason == Reason.ENDPOINT_UNAVAILABLE
        assert len(client.list_models()) == 2
        assert client.explain("local", GREY).forwards == 217


def test_a_remote_detector_gives_the_local_maps(load, remote):
    graph, image = with_layout("yolov8"), picture(0, 2)
    session = ort.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])
    with StandIn(lambda batch: session.run(None, {"x": batch})[0], (1, 64, 64)) as running:
        there, here = remote(running.url, 'detector = "yolov8"').explain(image), load(graph).explain(image)
    assert there.detection == here.detection
    np.testing.assert_allclose(there.saliency, here.saliency, atol=1e-5)
