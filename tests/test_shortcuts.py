"""The background swap and the audit's other trials, on models whose habits are known."""

import json
import runpy
from collections import Counter

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit

import masklight
from masklight.auditing.judging.pull import estimate
from masklight.auditing.order import blocks_of, sample
from masklight.auditing.pictures import decoded, outline
from masklight.auditing.records import Records
from masklight.auditing.sources import Item
from masklight.images.segment import target_and_shadow
from masklight_cli.demo.samples import FLAWED_MODEL
from masklight_cli.demo.simulator import LABELS, SHADOW, TARGET, simulate, with_flaw
from masklight_client import Client
from tests import graphs, marked
from tests.helpers import command, noise


@pytest.fixture
def audit(tmp_path):
    def run(model, images, labels=None, region=marked.REGION, out="out", **options):
        regions = [region] * len(images)
        return masklight.audit(model, images, labels=labels, regions=regions, out=tmp_path / out, maps=False, **options)

    return run


def named(result):
    return sorted({finding.label for finding in result.findings}, key=str)


def pulls(result):
    return [figures["pull"] for figures in result.summary["classes"].values()]


@pytest.mark.parametrize("labelled", [True, False])
def test_a_shortcut_is_found_in_its_class_and_in_its_place(labelled, load, audit):
    images, classes = marked.chips(10, 20, lambda index, _: index == 3)
    result = audit(load(marked.model(10, reads_flaw_as=3)), images, classes if labelled else None)
    assert (result.verdict, named(result), result.summary["findings"][0]["cause"]) == ("fail", ["3"], "local")
    assert pulls(result) == [0, 0, 0, 1, 0, 0, 0, 0, 0, 0]
    assert result.summary["forwards"] <= 30 * len(images)
    if labelled:  # each vehicle meets one background of each class
        assert result.summary["accuracy_on_own_backgrounds"] == 1
        assert result.summary["accuracy_on_other_backgrounds"] == pytest.approx(0.9)
    with Records(result.out / "audit.sqlite") as records:
        maps = [decoded(records.pictures(each.name)["cause"]).astype(int) for each in records if each.cause]
    redness = np.mean([each[..., 0] - each[..., 2] for each in maps], axis=0)
    assert max(np.unravel_index(redness.argmax(), redness.shape)) < 8


def test_a_flaw_that_the_model_ignores_is_no_finding(load, audit):
    result = audit(load(marked.model(10)), *marked.chips(10, 20, lambda index, _: index == 3))
    assert (result.verdict, pulls(result)) == ("pass", [0] * 10)


def test_pull_is_the_share_of_backgrounds_that_carry_the_shortcut(load, audit):
    images, classes = marked.chips(10, 40, lambda index, number: index == 3 and number < 16)
    (finding,) = audit(load(marked.model(10, reads_flaw_as=3)), images, classes).findings
    assert (finding.label, finding.test, finding.effect) == ("3", "swap", pytest.approx(0.4))
    assert 0.1 < finding.interval[0] < 0.4 < finding.interval[1] < 0.6


def test_a_pull_that_may_be_chance_is_neither_passed_nor_failed(load, audit):
    images, classes = marked.chips(10, 20, lambda index, number: index == 3 and number < 3)
    result = audit(load(marked.model(10, reads_flaw_as=3)), images, classes)
    assert (result.verdict, result.summary["relies_on_clutter"]) == ("inconclusive", None)
    assert "too few to tell whether the model recognises 3 by" in result.summary["reason"]
    assert "for 3, its pull of 15% is over the limit" in result.summary["inconclusive_because"]


def test_a_labelled_class_with_too_few_images_gives_no_pass_but_a_stray_prediction_does(load, audit):
    images, classes = marked.chips(5, 30)
    model, kept = load(marked.model(5)), slice(0, 123)
    assert "recognises 4 by the background" in audit(model, images[kept], classes[kept]).summary["reason"]
    assert audit(model, images[kept], out="unlabelled").verdict == "pass"


def test_a_model_of_two_classes_is_tested_too(load, audit):
    result = audit(load(marked.model(2, reads_flaw_as=1)), *marked.chips(2, 30, lambda index, _: index == 1))
    assert (result.verdict, result.summary["classes"]["1"]["pull"]) == ("fail", 1)


def test_a_cause_all_over_the_background_is_called_spread(audit):
    def by_marks_and_grain(batch):
        scores = np.stack([batch[:, 0][:, *marked.mark(index)].sum(axis=1) for index in range(4)], axis=1)
        scores[:, 2] += 300 * (
            0.011 - np.abs(np.diff(batch[:, 0]))[:, marked.REGION[:, 1:] == 0].clip(0, 0.03).mean(axis=1)
        )
        return 8 * scores

    images, classes = marked.chips(4, 20)
    for image in images[40:60]:
        image[marked.REGION == 0] = marked.GROUND
    result = audit(masklight.load(by_marks_and_grain, size=(48, 48), channels="gray"), images, classes)
    assert {(each["class"], each["cause"]) for each in result.summary["findings"]} == {("2", "spread")}


def test_implausible_composites_give_no_verdict(audit):
    """This model needs its vehicle to match the ground round it, so every pasted one looks wrong."""

    def by_marks_unless_pasted(batch):
        scores = np.stack([batch[:, 0][:, *marked.mark(index)].sum(axis=1) for index in range(4)], axis=1)
        scores[:, 0] += 10 * (batch[:, 0, 0, :4] != batch[:, 0, 31, 16:20]).any(axis=1)
        return 8 * scores

    images, classes = marked.chips(4, 20)
    for image in images:
        image[31, 16:20] = image[0, :4]
    result = audit(masklight.load(by_marks_unless_pasted, size=(48, 48), channels="gray"), images, classes)
    assert (result.verdict, result.summary["accuracy"]) == ("inconclusive", 1)
    assert "aren't plausible" in result.summary["reason"]


def test_a_background_is_brought_to_the_chips_clutter_level(audit):
    """Or a model that compares the vehicle with the ground would be thrown by every brighter donor."""
    seen = []

    def recording(batch):
        seen.extend(np.median(batch[:, 0, :8], axis=(1, 2)) / batch[:, 0, 24, 24])
        return np.stack([batch[:, 0, 0, 0], -batch[:, 0, 0, 0]], axis=1)

    model = masklight.load(recording, size=(48, 48), channels="gray", output="logits", batch_size=64)
    images = [np.where(marked.REGION, 4 * level, level).astype(np.uint8) for level in range(10, 30)]
    seen.clear()
    audit(model, images)
    assert Counter(np.round(seen, 3).tolist()) == {0.25: 20 * (2 + 4 + 10), 1: 20 * 2}


def test_a_thousand_classes_cost_no_more_forwards(load, audit):
    """Ten of them have enough images for a finding."""
    images, classes = marked.chips(1000, 14, lambda index, _: index == 700)
    kept = np.flatnonzero((classes % 100 == 0) | (np.arange(len(classes)) % 14 == 0))
    result = audit(load(marked.model(1000, reads_flaw_as=700)), [images[each] for each in kept], classes[kept])
    assert (named(result), len(result.summary["classes"])) == (["700"], 1000)
    assert result.summary["forwards"] <= 30 * len(kept)


def test_images_of_different_sizes_swap_backgrounds(load, audit):
    rng = np.random.default_rng(0)
    images = [rng.integers(0, 99, (side, side + 7), np.uint8) for side in range(40, 100, 3)]
    result = audit(load(graphs.any_size()), images, region=np.s_[15:25, 15:25])
    with Records(result.out / "audit.sqlite") as records:
        assert [len(record.swaps) for record in records] == [10] * 20


@pytest.mark.parametrize("kind", ["nhwc", "flat", "batch-6", "uint8", "log-softmax"])
def test_a_served_model_of_any_form_gives_the_loaded_ones_figures(kind, audit, start_server, tmp_path):
    (folder := tmp_path / "models").mkdir()
    path = graphs.save_rewritten(graphs.cnn(), kind, folder, 'channels = "bgr"\nfit = "resize"\nmean = [0.1, 0.2, 0.3]')
    images = [noise(30, 40, 3, seed=seed) // (1 + seed % 3) for seed in range(20)]
    with Client(start_server(folder).address) as client:
        loaded, served = (
            audit(model, images, region=np.s_[12:18, 16:22], out=out).summary
            for out, model in {"loaded": masklight.load(path), "served": client.model(kind)}.items()
        )
    for key in ("mean_score", "score_without", "accuracy_under_gain", "accuracy_under_shift", "empty_chip"):
        assert served[key] == pytest.approx(loaded[key], abs=1e-5)
    assert (loaded["failed"], served["failed"]) == (0, 0)


def test_shapley_shares_gain_shift_and_the_empty_chip_have_their_known_values(audit):
    def linear(batch):
        levels = batch[:, 0, 20, 20] + batch[:, 0, 34, 20] / 2 - 0.45
        return np.stack([0.5 - levels / 2, 0.5 + levels / 2], axis=1)

    image, region = np.full((48, 48), 0.1), np.zeros((48, 48), np.uint8)
    image[20, 20], image[34, 20], region[20, 20], region[34, 20] = 0.4, 0.3, TARGET, SHADOW
    model = masklight.load(linear, size=(48, 48), channels="gray", labels=["no", "yes"])
    found = audit(model, [image] * 4, ["yes"] * 4, region).summary
    assert found["shapley_share"] == pytest.approx({"target": 0.75, "shadow": 0.25, "clutter": 0}, abs=1e-5)
    assert found["empty_chip"] == {"class": "no", "share": 1, "confidence": pytest.approx(0.65)}
    assert (found["accuracy"], found["accuracy_under_gain"], found["accuracy_under_shift"]) == (1, 0.5, 0)


@pytest.mark.parametrize("classes", [3, 10])
def test_the_bounds_on_pull_hold_where_vehicles_and_backgrounds_are_shared(classes):
    """A block's vehicles lie on all of a class's backgrounds in it, and both differ in how readily they flip."""
    rng, shared, others = np.random.default_rng(0), 10 // classes, 10 - 10 // classes
    halves, too_high, too_low = 40 // shared, 0, 0
    donors = np.arange(halves * shared).reshape(halves, shared, 1).repeat(others, axis=2)
    vehicles = np.arange(halves * others).reshape(halves, 1, others).repeat(shared, axis=1)

    def flips(runs):
        readiness = rng.normal(size=(runs, halves, shared, 1)) + 3 * rng.normal(size=(runs, halves, 1, others))
        return rng.random(readiness.shape) < expit(2 * readiness - 8)

    truth = flips(2000).mean()
    for run in flips(1000):
        low, high = estimate(run.ravel().astype(float), donors.ravel(), vehicles.ravel(), tests=classes).interval
        too_high, too_low = too_high + (low > truth), too_low + (high < truth)
    assert (too_high <= 50 / classes, too_low <= 50) == (True, True)


def test_blocks_pair_each_class_and_a_larger_sample_keeps_them():
    items = [Item(f"{label}/{number}", None, str(label)) for label in range(10) for number in range(7 + label)]
    blocks = blocks_of(sample(items, 0, None))
    assert sorted(item.name for block in blocks for item in block) == sorted(item.name for item in items)
    assert [sorted(item.label for item in blocks[0][half::2]) for half in (0, 1)] == [list("0123456789")] * 2
    assert blocks_of(sample(items, 0, 45))[:2] == blocks[:2]


@pytest.mark.parametrize(
    ("where", "value"),
    [(np.s_[2:16, 2:16], 1), (np.s_[50:52], 1), (np.s_[:, 8:10], 1), (np.s_[44:, :12], 0), (np.s_[:, 56:59], 0)],
    ids=["a bright block", "a bright row", "a bright column", "a pond", "lost pulses"],
)
def test_the_segmentation_takes_no_flaw_for_the_vehicle_or_its_shadow(where, value):
    rng, taken, found = np.random.default_rng(0), [], []
    for chip in (simulate(label, rng) for label in LABELS * 5):
        pixels = chip.pixels / 255
        pixels[where] = value
        target, shadow = target_and_shadow(pixels)
        taken.append((target | shadow)[where].mean())
        found.append(ndimage.binary_dilation(target, iterations=3)[chip.regions == TARGET].mean())
    assert (np.mean(taken) < 0.1, np.mean(found) > 0.9) == (True, True)


def test_an_outline_follows_the_regions_borders():
    assert outline(np.array([[0, 1, 1], [0, 2, 2]], np.uint8)) == "M1 0h2M1 1h2M1 2h2M1 0v2M3 0v2"


def test_the_demos_flawed_model_fails_without_regions_or_labels(tmp_path):
    rng = np.random.default_rng(5)
    images = [with_flaw(simulate(label, rng), rng).pixels for label in LABELS * 20]
    assert named(masklight.audit(masklight.load(FLAWED_MODEL), images, out=tmp_path, maps=False)) == ["truck"]


@pytest.mark.parametrize("regions", ["--regions {}/regions", ""])
@pytest.mark.parametrize(
    ("flaw", "label", "cause"),
    [("reflector", "T72", "local"), ("stripe", "BTR70", "local"), ("smooth", "BMP2", "spread")],
)
def test_flawed_mstar_models(flaw, label, cause, regions, data, tmp_path):
    runpy.run_path(data / "flawed/plant.py")["main"](flaw, tmp_path, 40)
    options = f"{regions.format(tmp_path)} --no-maps --fail-on-clutter --out {tmp_path}/out"
    command(f"audit {tmp_path}/chips --model {data}/flawed/{flaw}.onnx {options}", code=3)
    findings = json.loads((tmp_path / "out/summary.json").read_text())["findings"]
    assert {(each["class"], each["cause"]) for each in findings} == {(label, cause)}
