"""Audits that Masklight 0.1.0 stored, of simulated chips: one whole and one in two shards, each with a failed image."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from masklight_cli.demo.samples import save_samples
from tests.helpers import command

ARCHIVE = Path(__file__).with_name("stored") / "audit-format-1.tar.xz"
AUDIT = "audit chips --model simulated.onnx --masks 12 -o steps=2 --out whole"


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_samples(tmp_path)
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(filter="data")
    shutil.copytree("whole", "as-stored")


def maps(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*.npy")}


def changed_keys(old, new):
    if not isinstance(old, dict):
        return [] if old == new or old == pytest.approx(new, abs=1e-12) else [""]
    return [f"{key}.{inner}".strip(".") for key in old for inner in changed_keys(old[key], new[key])]


def assert_opens_whole(folder, changed):
    assert Path(folder, "results.csv").read_bytes() == Path("as-stored/results.csv").read_bytes()
    old, new = (json.loads(Path(each, "summary.json").read_text()) for each in ("as-stored", folder))
    reworded = [key for key in changed_keys(old, new) if not key.endswith("inconclusive_because")]
    assert (reworded, new["verdict"]) == (changed, "inconclusive")
    assert "without the background swap" in new["checks"][1]["reason"]
    assert (len(maps(folder)), maps(folder)) == (6, maps("as-stored"))
    assert Path(folder, "report.html").read_text().count("<article data-name=") == 5


@pytest.mark.parametrize("line", [AUDIT, "report whole"])
def test_a_finished_audit_opens_whole_and_its_outputs_are_written_again(line):
    Path("whole/results.csv").unlink()
    assert "6 images, 1 failed" in command(line)
    assert_opens_whole("whole", ["rule", "version"])


@pytest.mark.parametrize(("line", "out"), [("merge shards --out new", "new"), ("report shards", "shards")])
def test_its_shards_merge(line, out):
    assert "examined 0 images" in command(f"{AUDIT.removesuffix('whole')} shards --shard 1/2")
    command(line)
    assert_opens_whole(out, ["format", "rule", "version"])


def test_a_new_audit_keeps_its_keys_and_columns_and_can_be_compared_with_it():
    command(AUDIT.replace("whole", "new"))
    old, new = (json.loads(Path(each, "summary.json").read_text()) for each in ("whole", "new"))
    assert "accuracy" not in changed_keys(old | {"faithfulness": {}}, new)  # which looks each key up
    old, new = (Path(each, "results.csv").read_text().partition("\n")[0].split(",") for each in ("whole", "new"))
    assert [column for column in new if column in old] == old
    assert "5 images in both" in command("diff whole new")


def test_nothing_of_this_version_is_added_to_it():
    shutil.copy("tank.png", "chips/tank/new.png")
    assert "finish it with Masklight 0.1.0" in command(AUDIT, code=1)
    assert "holds results with another" in command(f"{AUDIT} --shard 0/2", code=1)
    assert maps("whole") == maps("as-stored")
