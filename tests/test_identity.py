"""A model's digest covers its weights and its contract, and a server never pairs the wrong two."""

import hashlib

import numpy as np
import pytest

import masklight
from masklight import DigestMismatch, ModelError
from masklight_client import Client
from tests import graphs
from tests.helpers import metric, noise
from tests.processes import wait_until

CONTRACT = 'labels = ["a", "b", "c", "d"]\nmean = 0.5\nfit = "resize"\n'


@pytest.mark.parametrize(
    "other",
    [
        CONTRACT.replace("0.5", "0.4"),
        CONTRACT.replace('"a", "b"', '"b", "a"'),
        CONTRACT.replace("resize", "center-crop"),
        CONTRACT + 'channels = "bgr"',
        CONTRACT + 'output = "multilabel-logits"',
        CONTRACT + 'sar = {detect = "db", clip = [-40, 0]}',
    ],
)
def test_a_contract_that_changes_an_answer_changes_the_digest(other, load):
    pinned = load(graphs.cnn(), CONTRACT).digest
    with pytest.raises(DigestMismatch, match="it has changed"):
        load(graphs.cnn(), other).predict(noise(24, 32), model_digest=pinned)


def test_the_same_contract_in_other_words_keeps_the_digest(load, tmp_path):
    model = load(graphs.cnn(), CONTRACT)
    (tmp_path / "labels.txt").write_text("a\nb\nc\nd\n")
    reworded = (
        '# a note\r\nfit = "RESIZE"\nmean = [0.5]\nstd = 1\nlabels = "labels.txt"\noutput = "logits"\nbatch_size = 3\n'
    )
    assert load(graphs.cnn(), f'{reworded}weights_digest = "{model.weights_digest}"').digest == model.digest


def test_the_weights_digest_is_the_files_and_is_no_pin(tmp_path):
    path = graphs.save(graphs.cnn(), tmp_path / "m.onnx")
    model = masklight.load(path)
    assert model.weights_digest == hashlib.sha256(path.read_bytes()).hexdigest()
    with pytest.raises(DigestMismatch, match="covers only its weights"):
        model.predict(noise(24, 32), model_digest=model.weights_digest)
    with pytest.raises(ModelError, match="weights_digest: the contract is for other weights"):
        masklight.load(graphs.save(graphs.cnn(opset=13), path, f'weights_digest = "{model.weights_digest}"'))


def release(folder, scale):
    """Each scores white as 0.9, but only with its own contract."""
    folder.mkdir()
    path = graphs.save(graphs.linear(np.full((8, 8), 0.9 / 64 / scale)), folder / "m.onnx")
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    path.with_suffix(".toml").write_text(f'scale = {scale}\nweights_digest = "{digest}"')
    return folder


@pytest.mark.parametrize("order", [("m.toml", "m.onnx"), ("m.onnx", "m.toml")])
def test_both_files_are_replaced_with_no_moment_of_mismatch(order, start_server, tmp_path):
    served, new = release(tmp_path / "served", 1), release(tmp_path / "new", 0.5)
    expected, server = masklight.load(new / "m.onnx").digest, start_server(served)
    with Client(server.address, retries=0) as client:

        def digest():
            prediction = client.predict("m", np.ones((8, 8)))
            assert prediction.score == pytest.approx(0.9)
            return prediction.provenance.model_digest

        (new / order[0]).replace(served / order[0])
        wait_until(lambda: digest() != expected and metric(server.metrics_url, "masklight_models_failed"))
        (new / order[1]).replace(served / order[1])
        wait_until(lambda: digest() == expected)


def test_a_contract_that_goes_leaves_the_old_model_serving(start_server, tmp_path, caplog):
    server = start_server(served := release(tmp_path / "served", 0.5))
    (served / "m.toml").unlink()
    wait_until(lambda: "m.toml has gone" in caplog.text)
    with Client(server.address) as client:
        assert client.predict("m", np.ones((8, 8))).score == pytest.approx(0.9)
