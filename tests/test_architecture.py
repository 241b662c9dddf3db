"""Imports run one way, and each kind of extension is one file and one line in a registry."""

import ast
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

import masklight
from masklight import backends, objectives
from masklight.backends.function import contract_in_python
from masklight.backends.network import Network
from masklight.backends.opaque import probed
from masklight.devices.device import open_device
from masklight.estimators.estimate import Estimate
from masklight.methods import METHODS
from masklight.methods.base import Maps, MaskingOptions, Method
from masklight.objectives.base import Objective
from masklight.perturbations.dense import DenseMasks
from tests import graphs
from tests.helpers import noise

ROOT = Path(__file__).parents[1]
LAYERS = [
    *("version", "core", "devices", "contract", "images", "perturbations", "estimators", "objectives", "backends"),
    *("running", "methods", "metrics", "calls", "model", "scenes", "auditing", "__init__"),
]
MAY_IMPORT = {
    "client/masklight_api": set(),
    "client/masklight_client": {"masklight_api", "masklight"},  # to cut a window from a file, if it is installed
    "explainers/masklight": {"masklight_api"},
    "server/masklight_server": {"masklight_client", "masklight"},
}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.split(".")


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_those_below_it(package):
    used = {path[0] for file in (ROOT / package).rglob("*.py") for path in imports(file)}
    assert {name for name in used if name.startswith("masklight")} - {Path(package).name} == MAY_IMPORT[package]


def test_the_librarys_layers_import_only_those_below_them():
    library = ROOT / "explainers/masklight"
    upward = [
        f"{file.relative_to(library)} imports {'.'.join(path)}"
        for file in library.rglob("*.py")
        for path in imports(file)
        if path[0] == "masklight"
        and LAYERS.index([*path, "__init__"][1]) > LAYERS.index(file.relative_to(library).parts[0].removesuffix(".py"))
    ]
    assert upward == []


def test_a_new_method(monkeypatch, load):
    def hide_each_row(subject, options, runner):
        rows, columns = subject.size
        masks = DenseMasks(np.repeat(1 - np.eye(rows)[:, :, None], columns, axis=2))
        scores = runner.masked([(masks, subject.fills.one(options.fill, options))], subject.read_scores)
        drops = subject.target_probabilities - scores
        return Maps([Estimate(np.tile(each[:, None], columns)) for each in drops.T], scores)

    monkeypatch.setitem(METHODS, "rows", Method(hide_each_row, MaskingOptions))

    weights = np.arange(64).reshape(8, 8) / 4000
    found = load(graphs.linear(weights)).evaluate(np.ones((8, 8)), method="rows", target=0).explanation
    np.testing.assert_allclose(found.saliency[:, 0], weights.sum(axis=1), atol=1e-6)
    assert found.forwards == 9


def test_a_new_objective(monkeypatch, simulated, tank):
    class Against(Objective):
        def probability(self, outputs):
            return 1 - self.output.probabilities(outputs)[:, self.classes[0]]

        def log_odds(self, outputs):
            return -self.output.log_odds(outputs, [self.classes])[:, 0]

    def against(target, output, labels):
        if isinstance(target, dict):
            return Against(output, (labels.index(target["not"]),), f"not {target['not']}")
        return None

    monkeypatch.setattr(objectives, "OBJECTIVES", [*objectives.OBJECTIVES, against])

    usual, opposite = simulated.explain(tank.pixels, targets=["tank", {"not": "tank"}], method="rise", masks=100)
    assert (opposite.label, opposite.score) == ("not tank", pytest.approx(1 - usual.score))
    np.testing.assert_allclose(opposite.saliency, -usual.saliency, atol=1e-6)


def test_a_new_backend(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Linear(Network):
        weights: np.ndarray

        def run(self, batch):
            return batch.reshape(len(batch), -1) @ self.weights.reshape(-1, 1)

    def load(weights, keywords, device):
        keys, spec = contract_in_python({"size": weights.shape, "channels": "gray", **keywords})
        cpu = open_device("cpu")
        return probed("linear", Linear(device=cpu, workers=cpu.workers, weights=weights), spec, keys)

    matrices = SimpleNamespace(accepts=lambda source: isinstance(source, np.ndarray), load=load)
    monkeypatch.setattr(backends, "BACKENDS", [*backends.BACKENDS, matrices])

    weights, image = noise(8, 8) - 0.5, noise(8, 8, seed=1)
    found = masklight.load(weights, output="logits").explain(image, target=1, method="occlusion", patch=1, stride=1)
    logit = (weights * image).sum()
    np.testing.assert_allclose(found.saliency, expit(logit) - expit(logit - weights * image), atol=1e-6)
