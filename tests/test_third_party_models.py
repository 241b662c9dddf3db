"""Models that other people exported, each with a quirk."""

import numpy as np
import pytest
from PIL import Image

import masklight
from masklight import ModelError

DIGIT_CONTRACTS = {
    "zoo_mnist_cntk": "",
    "tribuo_cnn_mnist": "",
    "onnxmlir_mnist": "mean = 0.1307\nstd = 0.3081",
    "tribuo_skl_lr_mnist": "",
    "dianna_mnist_binary": "scale = 255",
}
IMAGENET_CONTRACTS = {
    "winml_squeezenet_fp16": 'channels = "bgr"\nscale = 255\nmean = [104, 117, 123]',
    "zoo_shufflenet_v2_int8": "mean = [0.485, 0.456, 0.406]\nstd = [0.229, 0.224, 0.225]",
}
CATS = range(281, 286)


@pytest.fixture
def third_party(data, tmp_path):
    def load(name, contract=""):
        (tmp_path / f"{name}.onnx").write_bytes((data / f"third_party_models/{name}.onnx").read_bytes())
        (tmp_path / f"{name}.toml").write_text(contract)
        return masklight.load(tmp_path / f"{name}.onnx", device="cpu")

    return load


@pytest.mark.parametrize("name", DIGIT_CONTRACTS)
def test_digit_models_read_the_digits_and_are_explained(name, third_party, data):
    model = third_party(name, DIGIT_CONTRACTS[name])
    for digit in range(len(model.labels)):
        pixels = np.asarray(Image.open(data / f"third_party_models/samples/digit_{digit}.jpg").convert("L"))
        pixels = pixels[::-1, ::-1] if "skl" in name else pixels
        assert model.predict(pixels).label == str(digit)
        if digit == 0:
            found = model.explain(pixels, method="rise", masks=500)
            assert found.warnings == []
            assert found.saliency[pixels > 128].mean() > max(0, found.saliency[pixels <= 128].mean())


@pytest.mark.parametrize("name", IMAGENET_CONTRACTS)
def test_imagenet_models_see_a_cat_and_are_explained(name, third_party, data):
    model = third_party(name, IMAGENET_CONTRACTS[name])
    kitten = data / "third_party_models/samples/kitten_224.png"
    assert model.predict(kitten).target in CATS
    scored = model.evaluate(kitten, target=CATS, method="rise", masks=150, steps=12, metrics="insertion-deletion")
    assert scored.explanation.saliency.shape == (224, 224)
    assert scored.overall > 0.1


def test_what_cannot_be_served_is_refused_clearly(third_party):
    with pytest.raises(ModelError, match="opset 1; export it again"):
        third_party("zoo_mnist_opset1")
