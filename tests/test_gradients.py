"""The white-box methods that need the input's gradient."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest

import masklight
from masklight import Cancelled, InvalidInput
from masklight_cli.demo.samples import MODEL
from tests import graphs
from tests.helpers import BY_AUTOGRAD, noise

torch = pytest.importorskip("torch")
nn = torch.nn

BACKWARD = BY_AUTOGRAD[:5]
IMAGE = noise(24, 32, 3)
# For the image (0.5, 1), the hidden layer is (2, −0.5, 2) before its ReLU.
FIRST, SECOND = [[2.0, 1], [1, -1], [-2, 3]], [[3.0, 2, -2], [1, 1, 3]]


def few_steps(method):
    return {"method": method} | ({} if method in BACKWARD else {"iterations": 3})


def tiny_graph():
    body = "flat = Flatten(x) a = Gemm<transB = 1>(flat, first) h = Relu(a) y = Gemm<transB = 1>(h, second)"
    return graphs.graph("(float[N,1,1,2] x) => (float[N,2] y)", body, first=FIRST, second=SECOND)


class Tiny(nn.Module):
    """With a ReLU that is no layer, and works in place."""

    def forward(self, x):
        return (torch.relu_(x.flatten(1) @ torch.tensor(FIRST).T) @ torch.tensor(SECOND).T).softmax(1)


class Residual(nn.Module):
    def __init__(self, activation=nn.ReLU):
        super().__init__()
        torch.manual_seed(0)
        self.stem, self.branch = (nn.Sequential(nn.Conv2d(n, 8, 3, padding=1), nn.BatchNorm2d(8)) for n in (3, 8))
        self.activation, self.head = activation(), nn.Linear(8, 4)
        for layer in (self.stem[1], self.branch[1]):
            nn.init.normal_(layer.weight)  # some scales are negative, which folding turns into the weights' signs
            nn.init.normal_(layer.running_mean, std=0.1)

    def forward(self, x):
        early = nn.functional.max_pool2d(self.activation(self.stem(2 * x - 1)), 2)
        late = self.branch(early)
        late += early
        return self.head(self.activation(late).mean((2, 3)))


def as_module(module, **keys):
    return masklight.load(module, **{"size": (24, 32), "channels": "rgb"} | keys)


@pytest.mark.parametrize("form", ["graph", "module"])
@pytest.mark.parametrize(
    ("method", "target", "expected"),
    [
        ("gradient", 0, [3 * 2 + 2 * 2, 2 * 3 - 3 * 1]),  # as magnitudes
        (
            "deconvolution",
            0,
            [3 * 2 + 2 * 1, 3 * 1 - 2 * 1],
        ),  # through the unit that is off, but not the inhibiting one
        ("guided-backprop", 0, [3 * 2, 3 * 1]),
        ("excitation-backprop", 0, [0.5, 0.5]),
        ("excitation-backprop", 1, [0.25 * 0.5, 0.25 * 0.5 + 0.75]),
        ("contrastive-excitation-backprop", 0, [0.5, 0.5 - 1]),
    ],
)
def test_values_that_are_worked_out_on_paper(form, method, target, expected, load):
    model = load(tiny_graph()) if form == "graph" else as_module(Tiny(), size=(1, 2), channels="gray")
    found = model.explain(np.array([[0.5, 1]]), method=method, target=target)
    np.testing.assert_allclose(found.saliency[0], expected, atol=1e-6)
    assert found.forwards == 2


def test_the_gradient_matches_finite_differences(simulated, tank):
    image = (tank.pixels / 255).astype(np.float32)
    found = simulated.explain(image, method="gradient", signed=True, target="tank", versus="truck").saliency
    for index in np.argsort(-np.abs(found), axis=None)[:5]:
        step = 0.002 * (np.arange(image.size) == index).reshape(image.shape)
        above, below = (simulated.predict(image + each).outputs @ [1, -1, 0, 0] for each in (step, -step))
        assert found.flat[index] == pytest.approx((above - below) / 0.004, rel=0.05)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("method", BY_AUTOGRAD)
def test_a_module_and_its_export_give_the_same_maps(method, tmp_path):
    module = Residual()
    torch.onnx.export(module.eval(), (torch.zeros(1, 3, 24, 32),), tmp_path / "net.onnx", dynamo=False)
    models = (as_module(module.train()), masklight.load(tmp_path / "net.onnx", device="cpu"))
    first, second = (each.explain(IMAGE, targets=[1, [0, 2]], **few_steps(method)) for each in models)
    for one, other in zip(first, second, strict=True):
        assert np.ptp(one.saliency) > 0
        np.testing.assert_allclose(one.saliency, other.saliency, atol=1e-3 * np.abs(one.saliency).max())
    assert module.training
    assert all(each.grad is None for each in module.parameters())


@pytest.mark.parametrize("kind", graphs.REWRITES)
def test_every_form_of_graph_gives_the_same_maps(kind, load, tmp_path):
    model = masklight.load(graphs.save_rewritten(graphs.cnn(), kind, tmp_path), device="cpu")
    for method in ("guided-backprop", "excitation-backprop"):
        found, expected = (
            each.explain(IMAGE, method=method, target=1).saliency for each in (model, load(graphs.cnn()))
        )
        assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.999


def test_excitation_conserves_its_probability(simulated, tank):
    assert simulated.explain(tank.pixels, method="excitation-backprop").saliency.sum() == pytest.approx(1, abs=0.01)


def test_a_binary_models_first_class_has_the_negated_weights(load):
    model, image = load(graphs.affine([[[[1, 3, -2]]]], [0]), 'output = "logits"'), np.ones((1, 3))
    first, second = model.explain(image, method="excitation-backprop", targets=[0, 1])
    np.testing.assert_allclose([first.saliency[0], second.saliency[0]], [[0, 0, 1], [0.25, 0.75, 0]])


@pytest.mark.parametrize(
    "options", [{"method": "meaningful-perturbation"}, {"method": "extremal-perturbation", "iterations": 300}]
)
def test_the_optimising_methods_find_the_patch_that_a_model_reads(options, load):
    image, patch = np.full((48, 64), 0.2), np.s_[10:20, 40:52]
    image[patch] = image[30:40, 8:20] = 0.9  # the second is a decoy
    found = load(graphs.patch_reader((48, 64), *patch)).explain(image, target=0, **options)
    assert found.saliency[patch].mean() > 0.8
    assert found.saliency[30:40, 8:20].mean() < 0.2
    assert found.forwards == 301


@pytest.mark.parametrize("area", [0.05, 0.2])
def test_extremal_perturbation_keeps_to_its_area(area, simulated, tank):
    found = simulated.explain(tank.pixels, method="extremal-perturbation", area=area, iterations=400)
    assert (found.saliency > 0.5).mean() == pytest.approx(area, abs=0.02)
    assert found.saliency[tank.regions == 1].mean() > 0.4


def test_they_are_served_listed_compared_and_cancelled(client, simulated, tank):
    served = client.model("simulated")
    assert {each.name for each in served.info().methods if each.white_box and not each.unavailable} >= set(BY_AUTOGRAD)
    there, here = (
        each.compare(tank.pixels, methods=list(map(few_steps, BY_AUTOGRAD)), steps=4) for each in (served, simulated)
    )
    for name in BY_AUTOGRAD:
        np.testing.assert_allclose(there[name].explanation.saliency, here[name].explanation.saliency, atol=1e-5)
    job = masklight.Job(lambda done, planned: done > 5 and job.cancel())
    with pytest.raises(Cancelled):
        simulated.explain(tank.pixels, method="extremal-perturbation", job=job)
    assert (job.done, job.planned) == (6, 801)


@pytest.mark.parametrize("method", BACKWARD[1:])
def test_a_layer_that_a_rule_does_not_cover_is_refused(method):
    model = as_module(Residual(nn.GELU))
    with pytest.raises(InvalidInput, match="has no rule for this model's Gelu"):
        model.explain(IMAGE, method=method)
    assert model.explain(IMAGE, method="gradient").saliency.any()


def test_other_refusals_say_why(load, monkeypatch):
    class Detaching(Residual):
        def forward(self, x):
            return super().forward(x.detach())

    body = "a = com.microsoft.QuickGelu(x) y = ReduceMean<axes = [2, 3], keepdims = 0>(a)"
    unknown = graphs.graph("(float[N,3,24,32] x) => (float[N,3] y)", body)
    unknown.opset_import.add(domain="com.microsoft", version=1)
    for model, method, message in [
        (as_module(Detaching()), "gradient", "the model detaches it"),
        (as_module(Residual(nn.Identity)), "excitation-backprop", "a ReLU between each two"),
        (as_module(lambda x: x.mean((2, 3)) * 9), "gradient", "neither a PyTorch module nor an ONNX file"),
        (unconverted := load(unknown, 'output = "logits"'), "gradient", "doesn't convert to PyTorch"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            model.explain(IMAGE, method=method)
    assert "doesn't convert" in unconverted.info().methods[-1].unavailable
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InvalidInput, match=r"extra \[torch\]"):
        load(graphs.cnn()).explain(IMAGE, method="gradient")


def test_a_conversion_that_scores_differently_is_refused(load, monkeypatch):
    model = load(graphs.cnn())
    monkeypatch.setattr(nn.functional, "relu", lambda values, inplace=False: values.abs())
    with pytest.raises(InvalidInput, match="other scores than in onnxruntime"):
        model.explain(IMAGE, method="gradient")


def test_pytorch_is_not_imported_until_it_is_needed():
    calls = f"model = masklight.load({str(MODEL)!r}); model.warm_up(); model.info()"
    program = f"import sys, masklight; {calls}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
