"""The calls that a loaded model and a served one share, and what their results offer."""

import inspect
import json
import shutil
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest

import masklight
from masklight import Box, Explainer, MasklightError, Reason
from masklight.calls.explain import RunOptions
from masklight.contract.keys import Contract
from masklight.contract.keywords import ContractKeywords
from masklight.methods import METHODS
from masklight.metrics.options import MetricOptions
from masklight_api.options import EvaluateKeywords, ExplainKeywords
from masklight_cli.demo.samples import sample_chips
from masklight_cli.demo.simulator import LABELS, simulate


@pytest.fixture(params=["library", "sdk"])
def model(request, simulated, client):
    return simulated if request.param == "library" else client.model("simulated")


def test_every_option_is_a_typed_keyword(model):
    of_methods = {name for method in METHODS.values() for name in method.options.model_fields}
    assert of_methods | RunOptions.model_fields.keys() <= ExplainKeywords.__annotations__.keys()
    assert MetricOptions.model_fields.keys() <= EvaluateKeywords.__annotations__.keys()
    assert Contract.model_fields.keys() == ContractKeywords.__annotations__.keys()
    assert isinstance(model, Explainer)
    assert {"masks", "fill"} <= inspect.signature(model.explain).parameters.keys()


def test_many_images_keep_their_order_and_their_own_errors(model):
    images = [chip.pixels for chip in sample_chips()] * 30
    images[2], images[70] = b"no image", np.zeros((5, 5))
    predictions = model.predict_many(iter(images))
    assert [predictions[index].reason for index in (2, 70)] == [Reason.INVALID_INPUT] * 2
    for index in (0, 1, 3, 69, 71, len(images) - 1):
        np.testing.assert_allclose(
            predictions[index].probabilities, model.predict(images[index]).probabilities, atol=1e-5
        )
    first, second, failed = model.explain_many(images[:3], masks=32)
    np.testing.assert_array_equal(second.saliency, model.explain(images[1], masks=32).saliency)
    assert (first.label, failed.reason) == ("tank", Reason.INVALID_INPUT)


def test_predictions_run_in_batches_and_a_failing_image_spoils_no_other():
    sizes = []

    def fussy(batch):
        sizes.append(len(batch))
        if batch.max() == 1:
            raise ValueError("too bright")
        return batch.mean(axis=(2, 3))

    model = masklight.load(fussy, size=(8, 8), channels="gray", batch_size=32)
    scores = [each.probabilities[1] for each in model.predict_many([np.full((8, 8), 0.01 * n) for n in range(40)])]
    assert (scores, sizes[-1]) == (pytest.approx(0.01 * np.arange(40)), 20)
    good, bad = model.predict_many([np.full((8, 8), 0.75), np.ones((8, 8))])
    assert (good.score, bad.reason) == (0.75, Reason.MODEL_FAILED)


def test_the_progress_bar_counts_the_images(model, tank, capsys):
    model.predict_many([tank.pixels] * 3, progress_bar=True)
    assert "/3" in capsys.readouterr().err
    model.predict_many([tank.pixels] * 3)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"masks": 10**6}, Reason.LIMIT_EXCEEDED),
        ({"fill": "?"}, Reason.INVALID_INPUT),
        ({"model_digest": "0"}, Reason.MODEL_CHANGED),
    ],
)
def test_errors_have_the_same_reason_everywhere(options, reason, model, tank):
    with pytest.raises(MasklightError) as raised:
        model.explain(tank.pixels, **options)
    assert raised.value.reason == reason


def test_the_librarys_errors_name_its_own_arguments(simulated, tank):
    with pytest.raises(masklight.LimitExceeded, match=r"masklight\.Limits\(masks=") as raised:
        simulated.explain(tank.pixels, masks=10**6)
    assert "--" not in str(raised.value)


@pytest.mark.parametrize("box", [Box.around(40, 50, 64), (8, 72, 18, 82), ((8, 72), (18, 82)), np.s_[8:72, 18:82]])
def test_tuples_and_slices_serve_as_boxes(box, model, tank):
    scene = np.pad(tank.pixels, ((8, 20), (18, 20)))
    found = model.explain(scene, window=box, region=box, masks=16)
    assert (found.score, found.area_share["target"]) == (pytest.approx(model.predict(tank.pixels).score), 1)


def test_results_are_pictures_and_plain_values(model, tank):
    explanation = model.explain(tank.pixels, region=tank.regions, masks=4, standard_error=True)
    np.testing.assert_array_equal(explanation.backdrop.picture, tank.pixels)
    np.testing.assert_array_equal(explanation.backdrop.regions, tank.regions)
    comparison = model.compare(tank.pixels, maps={"mine": tank.pixels}, methods=["occlusion"], target="tank", steps=4)
    for result in (model.predict(tank.pixels), explanation, comparison, comparison["mine"]):
        assert result._repr_png_().startswith(b"\x89PNG")
        json.dumps(result.to_dict(), allow_nan=False)
    assert explanation.to_dict()["saliency"] == explanation.saliency.tolist()
    assert "saliency" not in explanation.to_dict(maps=False)


def test_a_figure_states_the_stability_outlines_the_regions_and_has_a_true_colour_bar(simulated, tank):
    explanation = simulated.explain(np.pad(tank.pixels, 8), region=np.pad(tank.regions, 8))
    image, saliency, bar = explanation.plot().axes
    assert f"stability {explanation.stability:.2f}" in saliency.get_title()
    assert [text.get_text() for text in image.get_legend().get_texts()] == ["target", "shadow", "the model sees"]
    peak = np.abs(explanation.saliency).max()
    assert bar.get_ylim() == saliency.images[-1].get_clim() == pytest.approx((-peak, peak))


def test_an_audit_takes_either_model_and_lists_of_arrays(model, tmp_path):
    rng = np.random.default_rng(0)
    chips = [simulate(label, rng) for label in LABELS * 15]
    arguments = {"labels": [chip.label for chip in chips], "regions": [chip.regions for chip in chips], "masks": 16}
    first, again = (
        masklight.audit(model, [chip.pixels for chip in chips], out=tmp_path, steps=2, neutral_steps=2, **arguments)
        for _ in range(2)
    )
    assert (first.verdict, first.findings, first.examined, again.examined) == ("pass", [], len(chips), 0)
    assert again.summary == first.summary
    with pytest.raises(masklight.AuditError, match="labels: there are 1 for 2 images"):
        masklight.audit(model, [chip.pixels for chip in chips[:2]], labels=[0], out=tmp_path)


def test_an_audit_finds_a_function_that_reads_the_clutter(tmp_path):
    def by_the_corner(batch):
        return 40 * (batch[:, 0, :6, :6].mean(axis=(1, 2)) - 0.3)

    rng = np.random.default_rng(0)
    labels = np.arange(60) % 2
    images = rng.uniform(0, 0.2, (60, 32, 32)) + 0.4 * labels[:, None, None]
    model = masklight.load(by_the_corner, size=(32, 32), channels="gray", labels=["dark", "bright"])
    result = masklight.audit(model, images, labels=labels, regions=[np.s_[12:20, 12:20]] * 60, out=tmp_path, maps=False)
    assert result.verdict == "fail"
    assert [(each.label, each.test, each.effect) for each in result.findings] == [
        (label, "clutter", 1) for label in (None, "dark", "bright")
    ]


def test_the_notebook_goes_from_a_function_to_maps_a_table_and_an_audit(tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "examples/function-to-audit.ipynb", tmp_path)
    notebook = nbformat.read(path, as_version=4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    printed = "".join(output.get("text", "") for output in outputs)
    assert "fast-mfpp" in printed
    assert "verdict: pass" in printed
    assert json.loads((tmp_path / "audit/summary.json").read_text())["failed"] == 0
