"""What CI uses of an audit: the gate's limits, JUnit, groups, and the commands report and diff."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import masklight
from masklight.auditing.judging.gate import read_gate
from masklight.auditing.records import Records
from tests import graphs, marked
from tests.helpers import command

AUDIT = "audit chips.csv --model sound.onnx --no-maps --out out"
GATE = "[min]\naccuracy = 0.9\n\n[max]\nshapley_share.clutter = 0.2  # côté sol\n"


@pytest.fixture(autouse=True)
def chips(tmp_path, monkeypatch):
    """Class 1 has a flaw at one site. Five chips of class 3 show a vehicle of class 2."""
    monkeypatch.chdir(tmp_path)
    images, classes = marked.chips(4, 40, lambda index, number: index == 1 and number % 2)
    images[120:125] = images[80:85]
    marked.save(tmp_path, images, classes, **{"Test Site": ["north", "south"] * 80})
    graphs.save(marked.model(4), Path("sound.onnx"))
    graphs.save(marked.model(4, reads_flaw_as=1), Path("flawed.onnx"))


def summary(out="out"):
    return json.loads(Path(out, "summary.json").read_text())


def outputs(out="out"):
    return {name: Path(out, name).read_bytes() for name in ("summary.json", "results.csv", "report.html")}


@pytest.mark.parametrize(
    ("gate", "verdict", "findings"),
    [
        (GATE, "pass", []),
        ("min.accuracy = 0.96875", "pass", []),
        ("min.accuracy = 0.97", "fail", [(None, "accuracy", 155 / 160)]),
        ("[each_class.min]\naccuracy = 0.9", "fail", [("3", "accuracy", 35 / 40)]),
        (
            "min.accuracy_under_shift = 0.5\nmax.empty_chip.confidence = 1",
            "fail",
            [(None, "accuracy_under_shift", 0.25)],
        ),
        ("max.evidence_share.clutter = 0.5", "inconclusive", []),
        ("max.shapley_share.shadow = 0.5", "inconclusive", []),
    ],
)
def test_a_gates_limits_decide_the_verdict_and_the_exit_code(gate, verdict, findings):
    Path("gate.toml").write_text(gate, encoding="utf-8")
    command(f"{AUDIT} --gate gate.toml", code=0 if verdict == "pass" else 3)
    found = summary()
    assert (found["verdict"], found["relies_on_clutter"]) == (verdict, False)
    assert [(each["class"], each["test"]) for each in found["findings"]] == [each[:2] for each in findings]
    for each, (*_, effect) in zip(found["findings"], findings, strict=True):
        assert each["effect"] == pytest.approx(effect, abs=0.06 if "shift" in gate else 1e-9)
        assert each["interval"][0] <= each["effect"] <= each["interval"][1]


def test_the_gate_sets_the_limit_on_pull():
    model = masklight.load("flawed.onnx")
    assert masklight.audit(model, "chips.csv", out="out", maps=False).verdict == "fail"
    assert "swap" not in [each.test for each in masklight.report("out", gate={"max": {"pull": 0.7}}).findings]


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ("min.acuracy = 0.9", "'acuracy' can't be limited there; choose among accuracy,"),
        ("accuracy = 0.9", "'accuracy': unknown key; the known ones are min, max, each_class"),
        ("min.accuracy = 90", "min.accuracy: Input should be less than or equal to 1"),
        ("min.accuracy = true", "min.accuracy: Input should be a valid number"),
        ("min.accuracy = 0,9", "line 1"),
        ("min.pull = 0.1", "pull under [max]"),
        ("# no limits yet", "it has no limits"),
    ],
)
def test_a_wrong_gate_is_refused_before_any_work(gate, message):
    Path("gate.toml").write_text(gate)
    assert message in command(f"{AUDIT} --gate gate.toml", code=1)
    assert not Path("out").exists()


def test_a_gate_from_a_windows_editor_reads_the_same():
    Path("clean.toml").write_text(GATE, encoding="utf-8")
    Path("saved.toml").write_text(GATE, encoding="utf-8-sig", newline="\r\n")
    assert read_gate("saved.toml") == read_gate("clean.toml")
    assert read_gate("saved.toml").max == {"shapley_share.clutter": 0.2}


def test_junit_has_a_case_for_each_check_and_keeps_labels_as_text():
    Path("flawed.toml").write_text('labels = ["0", "1", "2", "3<\\u0007&"]')
    Path("gate.toml").write_text("max.mean_stability = 1")
    command(f"{AUDIT.replace('sound', 'flawed')} --gate gate.toml --junit ci/audit.xml", code=3)
    suite = ElementTree.parse("ci/audit.xml").find("testsuite")
    cases = {case.get("name"): [each.tag for each in case] for case in suite}
    expected = {"swap: 0": [], "swap: 1": ["failure"], "mean_stability: all images": ["error"]}
    assert (cases.items() >= expected.items(), "swap: 3<\\x07&" in cases) == (True, True)
    assert int(suite.get("tests")) == len(cases) == len(summary()["checks"])


def test_groups_split_the_figures_and_show_the_site_of_a_shortcut():
    printed = command(f"{AUDIT.replace('sound', 'flawed')} --group-by 'test site'")
    north, south = summary()["groups"].values()
    assert (north["images"], north["accuracy"], south["accuracy"]) == (80, 77 / 80, 78 / 80)
    assert (north["pull"]["1"], south["pull"]["1"]) == (pytest.approx(0, abs=0.01), pytest.approx(1, abs=0.01))
    assert "south" in printed
    assert "no column 'serial'; choose among label, test_site" in command(f"{AUDIT} --group-by serial", code=1)


def test_a_changed_column_is_taken_up_by_a_resume():
    command(AUDIT)
    Path("chips.csv").write_text(Path("chips.csv").read_text().replace("south", "east"))
    assert "examined 0 images" in command(f"{AUDIT} --group-by test_site")
    assert list(summary()["groups"]) == ["east", "north"]


def test_report_writes_the_same_outputs_without_the_model_or_the_images():
    Path("gate.toml").write_text("min.accuracy = 0.99")
    command(f"{AUDIT.replace('sound', 'flawed')} --gate gate.toml --group-by test_site", code=3)
    before = outputs()
    shutil.rmtree("chips")
    for path in ("flawed.onnx", "gate.toml", *(f"out/{name}" for name in before)):
        Path(path).unlink()
    command("report out")
    assert outputs() == before
    command("report out --fail-on-clutter", code=3)


def test_report_refuses_what_is_no_finished_audit():
    assert "there is no audit.sqlite in chips" in command("report chips", code=1)
    command(f"{AUDIT} --limit 4")
    with Records(Path("out/audit.sqlite")) as records:
        records.set_note("finished", None)
    assert "is unfinished" in command("report out", code=1)


def test_shards_without_maps_give_the_plain_runs_outputs():
    flawed = AUDIT.replace("sound", "flawed")
    command(f"{flawed} --group-by test_site")
    for index in range(3):
        command(f"{flawed.removesuffix('out')} part{index} --shard {index}/3")
    command("merge part0 part1 part2 --out merged --group-by test_site --fail-on-clutter", code=3)
    assert summary("merged") == summary()
    assert "another choice of maps" in command(flawed.replace("--no-maps", ""), code=1)


def test_a_changed_image_is_tried_again_under_every_vehicle_that_it_was_a_background_for():
    flawed = AUDIT.replace("sound", "flawed")
    command(flawed)
    shutil.copy("chips/00041.png", "chips/00040.png")
    assert "examined 1 image" in command(flawed)
    command(f"{flawed}2")
    assert summary() == summary("out2")


def test_diff_shows_flips_findings_and_changes():
    images, classes = marked.chips(4, 40, lambda index, number: index == 1 or number == 0)
    marked.save(".", images, classes)
    command(AUDIT)
    command(f"{AUDIT.replace('sound', 'flawed')}2")
    found = json.loads(command("diff out out2 --json"))
    assert (found["images"], found["verdicts"], found["gone_findings"]) == (160, ["pass", "fail"], [])
    assert {each["class"] for each in found["new_findings"]} == {"1"}
    assert [(each["path"], each["second"], each["change"]) for each in found["flipped"]] == [
        (f"chips/{number:05}.png", "1", "broken") for number in (0, 80, 120)
    ]
    assert found["changes"]["accuracy"]["change"] == pytest.approx(-3 / 160)
    assert found["changes"]["accuracy_on_other_backgrounds"]["interval"][1] < -0.1
    back = command("diff out2 out")
    assert ("3 images flipped: 3 fixed" in back, "finding gone for" in back) == (True, True)


def test_diff_sets_a_change_of_the_evidence_beside_that_of_a_rerun():
    line = (
        "audit chips.csv --limit 80 --masks 48 -o steps=1 -o neutral_steps=1 --model {}.onnx --seed {} --out {}".format
    )
    for arguments in (("flawed", 0, "first"), ("flawed", 1, "rerun")):
        command(line(*arguments))
    change = masklight.diff("first", "rerun")["changes"]["evidence_share.clutter"]
    assert change["interval"][0] < 0 < change["interval"][1]
    assert 0.5 < change["image_change"] / change["rerun_change"] < 2


def test_diff_needs_images_in_common():
    command(f"{AUDIT} --limit 4")
    masklight.audit(masklight.load("sound.onnx"), [np.zeros((48, 48))], out="other", maps=False)
    assert "no examined image in common" in command("diff out other", code=1)
