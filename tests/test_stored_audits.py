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


def test_a_finished_audit_opens_whole_and_its_outputs_are_written_again():
    Path("whole/results.csv").unlink()
    assert "examined 0 images" in command(AUDIT)
    assert Path("whole/results.csv").read_bytes() == Path("as-stored/results.csv").read_bytes()
    old, new = (json.loads(Path(folder, "summary.json").read_text()) for folder in ("as-stored", "whole"))
    assert [key for key in old if old[key] != new[key]] == ["rule", "version"]
    assert (len(maps("whole")), maps("whole")) == (6, maps("as-stored"))


@pytest.mark.parametrize("out", ["shards", "elsewhere"])
def test_its_shards_merge(out):
    before = maps("shards")
    assert "6 images, 1 failed" in command(f"merge shards --out {out}")
    assert maps(out) == before


def test_nothing_of_this_version_is_added_to_it():
    shutil.copy("tank.png", "chips/tank/new.png")
    assert "finish it with Masklight 0.1.0" in command(AUDIT, code=1)
    assert "holds results with another" in command(f"{AUDIT} --shard 0/2", code=1)
    assert maps("whole") == maps("as-stored")
