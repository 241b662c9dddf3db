"""The `.toml` beside a model, and its label file, as people save them."""

import unicodedata

import numpy as np
import pytest

import masklight
from masklight import InvalidInput, ModelError
from tests import graphs
from tests.helpers import noise

LABELS = ["Char léger", "Škoda", "T-72", "0"]
CONTRACT = 'labels = "labels.txt"\noutput = "logits"\nfit = "resize"\nsar = {detect = "db", clip = [-40, 0]}\n'
SAVED_AS = {
    "clean": lambda text: text,
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank last lines": lambda text: text + "\n \n\n",
    "no last newline": lambda text: text.rstrip(),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
    "upper-case values": lambda text: text.replace("logits", "Logits").replace("resize", "RESIZE").replace("db", "dB"),
}


@pytest.fixture
def path(tmp_path):
    return graphs.save(graphs.cnn(), tmp_path / "net.onnx")


@pytest.mark.parametrize("way", SAVED_AS)
def test_files_as_people_save_them_read_as_clean_ones(way, path):
    path.with_suffix(".toml").write_bytes(SAVED_AS[way](CONTRACT).encode())
    path.with_name("labels.txt").write_bytes(SAVED_AS[way]("\n".join(LABELS) + "\n").encode())
    model = masklight.load(path)
    keys = model.black_box.keys
    assert (model.labels, keys.output, keys.fit, keys.sar.detect) == (LABELS, "logits", "resize", "db")
    assert model.explain(noise(9, 9), target="char LÉGER", masks=2).target == 0
    assert model.explain(noise(9, 9), target="0", masks=2).target == 3  # a label wins over an index


@pytest.mark.parametrize(
    ("contract", "message"),
    [
        ("lables = []", r"net\.toml: 'lables': unknown key; the known ones are labels"),
        ('labels = ["a", "b"]', "labels: there are 2, but the model scores 4 classes"),
        ('labels = "gone.txt"', r"can't read gone\.txt"),
        ('fit = "crop"', "fit: .*'resize' or 'letterbox', not 'crop'"),
        ("fit = resize", r"net\.toml: .*line 1"),
        ("mean = [0.5, 0.5]", "mean: give one value, or one for each of the 3 channels"),
        ("std = 0", "std: .*greater than 0"),
        ('channels = "gray"', "channels: 'gray' doesn't match the input"),
        ('output = "probabilities"', r"output: read as probabilities, the model's scores leave 0\.\.1"),
        ('sar = {detect = "db", clip = [0, -40]}', r"sar\.clip: .*low below high"),
        ("size = [8, 8]", "size: .* doesn't match the input"),
    ],
)
def test_a_wrong_contract_is_named(contract, message, path):
    path.with_suffix(".toml").write_text(contract)
    with pytest.raises(ModelError, match=message):
        masklight.load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a\n\nb\nc\nd", "line 2 of labels.txt is empty"), ("é\nb\nc\nd".encode("utf-16"), "save it as UTF-8")],
)
def test_an_ambiguous_label_file_is_refused(content, message, path):
    path.with_suffix(".toml").write_text(CONTRACT)
    path.with_name("labels.txt").write_bytes(content)
    with pytest.raises(ModelError, match=message):
        masklight.load(path)


def test_the_model_gets_scaled_and_normalised_pixels_in_its_channel_order(load):
    identity = graphs.affine(np.eye(3).reshape(3, 3, 1, 1), np.zeros(3))
    contract = 'layout = "nchw"\nchannels = "bgr"\nscale = 255\nmean = [1, 2, 3]\nstd = [1, 2, 4]'
    outputs = load(identity, contract).predict(np.array([[[11, 22, 33]]], np.uint8)).outputs
    np.testing.assert_allclose(outputs, [32, 10, 2], rtol=1e-6)


def test_another_size_needs_a_fit(load):
    with pytest.raises(
        InvalidInput, match=r'it is 30×40, but the model takes 24×32; set fit = "center-crop" or "resize"'
    ):
        load(graphs.cnn()).predict(noise(30, 40))
    with pytest.raises(InvalidInput, match="can't enlarge"):
        load(graphs.cnn(), 'fit = "center-crop"').predict(noise(20, 40))
