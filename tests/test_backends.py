"""One network as a file, a function and a PyTorch module."""

import threading
import time

import numpy as np
import onnxruntime as ort
import pytest
from scipy.special import expit, softmax
from threadpoolctl import threadpool_info

import masklight
from masklight import InvalidInput, ModelError
from tests import graphs
from tests.helpers import BLACK_BOX, correlation, noise

IMAGE = noise(24, 32, 3)
KEYS = {"size": (24, 32), "channels": "rgb"}
SMALL = {"size": (8, 8), "channels": "gray"}


def halves(batch):
    """Logits: the mean of the left half, and minus that of the right."""
    return np.stack([4 * batch[..., :4].mean(axis=(1, 2, 3)), -4 * batch[..., 4:].mean(axis=(1, 2, 3))], axis=1)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def module(torch):
    """The network of `graphs.cnn`, with a dropout that only evaluation mode turns off."""
    nn = torch.nn
    layers = [nn.Conv2d(3, 6, 3, 2, 1, bias=False), nn.ReLU(), nn.Conv2d(6, 8, 3, 1, 1, bias=False), nn.ReLU()]
    module = nn.Sequential(*layers, nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(), nn.Linear(384, 4))
    weights = graphs.cnn_weights()
    values = (weights["first"], weights["second"], weights["dense"].T, weights["bias"])
    module.load_state_dict(dict(zip(module.state_dict(), map(torch.tensor, values), strict=True)))
    return module


def assert_same_maps(model, reference, method):
    found, expected = (each.explain(IMAGE, method=method, masks=300) for each in (model, reference))
    assert correlation(found.saliency, expected.saliency) > 0.999
    assert (found.target, found.forwards, found.score) == (
        expected.target,
        expected.forwards,
        pytest.approx(expected.score, 1e-4),
    )


@pytest.mark.parametrize("method", BLACK_BOX)
def test_a_function_gives_the_files_map(method, load):
    session = ort.InferenceSession(graphs.cnn().SerializeToString())
    assert_same_maps(
        masklight.load(lambda batch: session.run(None, {"x": batch})[0], **KEYS), load(graphs.cnn()), method
    )


@pytest.mark.parametrize("method", BLACK_BOX)
def test_a_module_gives_the_files_map(method, module, load):
    assert_same_maps(masklight.load(module, **KEYS), load(graphs.cnn()), method)


def test_a_module_that_needs_contiguous_batches_gets_them(torch, module, load):
    module[5].forward = lambda features: features.view(len(features), -1)
    assert_same_maps(masklight.load(module, **KEYS), load(graphs.cnn()), "rise")


def test_a_module_is_left_as_it_was_found(torch, module):
    module.insert(1, torch.nn.BatchNorm2d(6))
    module[2].eval()
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    masklight.load(module, **KEYS).explain(IMAGE)
    assert [part.training for part in module] == [True, True, False, *[True] * 6]
    assert all(torch.equal(tensor, before[name]) for name, tensor in module.state_dict().items())
    assert all(parameter.grad is None and parameter.requires_grad for parameter in module.parameters())


@pytest.mark.parametrize("precision", ["float64", "bfloat16"])
def test_a_module_runs_in_its_own_type(precision, torch, module):
    expected = masklight.load(module, **KEYS).predict(IMAGE).probabilities
    found = masklight.load(module.to(getattr(torch, precision)), **KEYS).predict(IMAGE)
    np.testing.assert_allclose(found.probabilities, expected, atol=0.02)
    assert found.provenance.precision == precision


def test_a_module_that_was_trained_further_gets_another_digest(module):
    model = masklight.load(module, **KEYS)
    before = model.predict(IMAGE).provenance.model_digest
    assert masklight.load(module, **KEYS).digest == before
    module[-1].bias.data[1] += 50
    after = model.predict(IMAGE)
    assert after.target == 1
    assert after.provenance.model_digest != before
    with pytest.raises(masklight.DigestMismatch):
        model.predict(IMAGE, model_digest=before)


def test_a_function_gets_normalised_float32_batches_one_at_a_time_and_may_keep_them():
    alone, batches = threading.Lock(), []

    def function(batch):
        assert alone.acquire(blocking=False)
        batches.append((batch, batch.copy()))
        time.sleep(1e-4)
        alone.release()
        return halves(batch)

    model = masklight.load(function, **SMALL, mean=0.5, std=0.25, labels=["left", "right"], fit="resize")
    assert model.predict(np.full((16, 16), 255, np.uint8)).probabilities == pytest.approx(softmax([8, -8]))
    np.testing.assert_array_equal(batches[-1][0], np.full((1, 1, 8, 8), 2, np.float32), strict=True)
    assert [each.forwards for each in model.explain_many([noise(8, 8)] * 4, method="rise")] == [2001] * 4
    assert all(np.array_equal(kept, copy) for kept, copy in batches)


@pytest.mark.parametrize(
    ("head", "kind"),
    [
        (lambda logits: logits, "logits"),
        (lambda logits: softmax(logits, axis=1), "probabilities"),
        (lambda logits: np.log(softmax(logits, axis=1)), "log-probabilities"),
        (lambda logits: expit(logits[:, 1] - logits[:, 0]), "probabilities"),
        (lambda logits: {"logits": logits.tolist()}, "logits"),
    ],
)
def test_every_kind_of_output_gives_the_same_probabilities(head, kind):
    model = masklight.load(lambda batch: head(halves(batch)), **SMALL)
    assert model.info().contract["output"] == kind
    assert model.predict(np.full((8, 8), 0.25)).probabilities == pytest.approx(softmax([1, -1]))


def test_a_maite_classifier_takes_one_line():
    def classifier(images):
        assert isinstance(images, list)
        return [halves(image[None])[0] for image in images]

    model = masklight.load(lambda batch: classifier(list(batch)), **SMALL)
    assert model.predict(np.full((8, 8), 0.25)).probabilities == pytest.approx(softmax([1, -1]))


def test_a_function_that_reuses_its_arrays_or_mixes_a_batch_gives_the_right_map():
    scores = np.empty((512, 2), np.float32)

    def in_place(batch):
        scores[: len(batch)] = halves(batch)
        batch[:] = 0
        return scores[: len(batch)]

    expected = masklight.load(halves, **SMALL).explain(noise(8, 8), method="rise").saliency
    for function in (in_place, lambda batch: halves(batch - batch.mean() + batch.mean(axis=(1, 2, 3), keepdims=True))):
        found = masklight.load(function, **SMALL).explain(noise(8, 8), method="rise").saliency
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "keys", "message"),
    [
        (lambda batch: batch, SMALL, "shape 1×1×8×8 for a batch of 1"),
        (lambda batch: halves(batch).T, SMALL, "shape 2×1 for a batch of 1"),
        (lambda batch: halves(batch[:1]), SMALL, "shape 1×2 for a batch of 5.*batch_size = 1"),
        (lambda batch: halves(batch).argmax(axis=1), SMALL, "returned int64, where scores are floats"),
        (lambda batch: None, SMALL, "where scores are floats"),
        (lambda batch: 1 / 0, SMALL, "raised ZeroDivisionError .*division by zero"),
        (lambda batch: halves(batch) + np.random.default_rng().random(2), SMALL, "the model is random"),
        (lambda batch: halves(batch) * np.nan, SMALL, "NaN"),
        (halves, {}, "channels: say what"),
        (halves, SMALL | {"labels": ["a", "b", "c"]}, "labels: there are 3"),
        (halves, SMALL | {"precision": "int8"}, "ONNX files only"),
        (halves, SMALL | {"chanels": "gray"}, "'chanels': unknown key"),
        (lambda batch: softmax(halves(batch), axis=1), SMALL | {"output": "logits"}, "add up to 1"),
        (42, SMALL, "can't load 42"),
    ],
)
def test_a_function_that_cant_be_explained_is_refused_with_the_cause(function, keys, message):
    with pytest.raises(ModelError, match=message):
        masklight.load(function, **keys)


def test_an_exception_in_a_call_keeps_its_cause_and_the_model_goes_on():
    def fussy(batch):
        if batch.min() == 1:
            raise KeyError("too bright")
        return halves(batch)

    model = masklight.load(fussy, **SMALL)
    with pytest.raises(ModelError, match=r"KeyError.*too bright") as raised:
        model.explain(np.ones((8, 8)))
    assert isinstance(raised.value.__cause__, KeyError)
    assert model.predict(np.zeros((8, 8))).score == 0.5


def test_white_box_methods_say_that_they_need_a_graph():
    model = masklight.load(halves, **SMALL)
    assert [each.name for each in model.info().methods if not each.unavailable] == BLACK_BOX
    with pytest.raises(InvalidInput, match="need an ONNX file"):
        model.explain(noise(8, 8), method="grad-cam")


def test_keywords_override_a_files_contract(load):
    model = load(graphs.cnn(), 'labels = "missing.txt"\nmean = 0.5', labels=list("abcd"))
    assert (model.labels, model.info().contract["mean"]) == (list("abcd"), [0.5])


def test_the_digest_tells_functions_and_contracts_apart():
    digests = [
        masklight.load(function, **SMALL | keys).digest
        for function, keys in [
            (halves, {}),
            (halves, {}),
            (halves, {"mean": 0.1}),
            (lambda batch: 2 * halves(batch), {}),
        ]
    ]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3


def test_a_function_that_takes_only_small_batches_gets_no_larger_one():
    def up_to_six(batch):
        assert len(batch) <= 6
        return halves(batch)

    assert masklight.load(up_to_six, **SMALL).explain(noise(8, 8)).forwards == 217


def test_a_function_keeps_the_programs_blas_threads():
    def blas_threads():
        return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]

    def function(batch):
        seen.append(blas_threads())
        return halves(batch)

    seen, expected = [], blas_threads()
    model = masklight.load(function, **SMALL)
    seen.clear()
    model.explain(noise(8, 8))
    assert all(each == expected for each in [*seen, blas_threads()])
