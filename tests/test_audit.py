import csv
import json
import re
import shutil
import sqlite3
import unicodedata
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import cohen_kappa_score

import masklight
from masklight.auditing.judging.clutter import cohens_kappa, judge
from masklight.auditing.records import Records
from masklight.auditing.sources import read_folder
from masklight.calls import describe
from masklight.methods.auto import AutoOptions
from masklight_cli.demo.samples import save_data_set, save_samples
from masklight_cli.demo.simulator import LABELS
from tests import graphs
from tests.helpers import command
from tests.processes import MASKLIGHT, running, wait_until

AUDIT = "audit chips --model simulated.onnx --masks 12 -o steps=2 -o neutral_steps=2"


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_samples(tmp_path)
    save_data_set(tmp_path, 15)


def summary(out="out"):
    return json.loads(Path(out, "summary.json").read_text())


def rows(out="out"):
    with Path(out, "results.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents(out):
    return {path.relative_to(out): path.read_bytes() for path in Path(out).rglob("*.*") if "sqlite" not in path.name}


def assert_same_results(first, second):
    """To the rounding that other batch sizes bring."""
    files = contents(first)
    assert files.keys() == contents(second).keys()
    for path in files:
        if path.suffix == ".npy":
            np.testing.assert_allclose(np.load(first / path), np.load(second / path), atol=1e-4)
        elif path.suffix != ".html":
            one, other = (
                re.split(r"(?<=[, ])(-?\d+\.?\d*(?:e-\d+)?)(?=[,\s])", (out / path).read_text())
                for out in (first, second)
            )
            assert one[::2] == other[::2]
            assert list(map(float, one[1::2])) == pytest.approx(list(map(float, other[1::2])), abs=1e-3)


@pytest.mark.parametrize("regions", ["--regions regions", ""])
def test_a_model_that_needs_the_vehicle_passes(regions):
    assert "Passed: no class depends on its background." in command(f"{AUDIT} {regions} --out out --fail-on-clutter")
    found = summary()
    assert found.items() >= {"images": 60, "failed": 0, "accuracy": 1, "relies_on_clutter": False}.items()
    assert found["accuracy_without_vehicle"] < 0.45
    assert sum(found["evidence_share"].values()) == pytest.approx(1)
    assert found["confusion"] == {label: {label: 15} for label in LABELS}
    assert found["faithfulness"]["images"] == 60
    neutral = found["faithfulness"]["neutral"]
    assert neutral["auto"]["score"] == pytest.approx(np.mean([float(row["neutral_auto"]) for row in rows()]), abs=1e-3)
    assert neutral["random"]["interval"][0] > 0
    assert [np.load(Path("out", row["map"])).shape for row in rows()] == [(64, 64)] * 60


def test_a_model_that_reads_the_background_is_flagged():
    """Each class gets its own level of clutter, and the model reads that level in the margins."""
    levels = np.array([0.1, 0.2, 0.3, 0.4])
    for label, level in zip(LABELS, levels, strict=True):
        for path in Path("chips", label).iterdir():
            chip, regions = np.array(Image.open(path)), np.array(Image.open("regions" / path.relative_to("chips")))
            chip[regions == 0] = 255 * level + chip[regions == 0] % 9 - 4
            Image.fromarray(chip).save(path)
    margin = np.pad(np.zeros((64, 52)), ((0, 0), (6, 6)), constant_values=1 / (64 * 12))
    model = graphs.affine(1000 * levels[:, None, None, None] * margin, -500 * levels**2)
    graphs.save(model, Path("simulated.onnx"))
    command(f"{AUDIT} --no-maps --regions regions --out out --fail-on-clutter", code=3)
    found = summary()
    assert found.items() >= {"relies_on_clutter": True, "accuracy_without_vehicle": 1, "auc_without_vehicle": 1}.items()
    assert [each["relies_on_clutter"] for each in found["classes"].values()] == [True] * 4


def test_one_class_that_is_known_by_its_background_fails_the_gate():
    """Of ten classes, the model reads nine from a mark in the vehicle, and one from the margin."""
    weights, region = np.zeros((10, 1, 24, 24)), np.pad(np.ones((6, 6), np.uint8), 9)
    weights[9, 0, :3] = 2 / 72
    for index in range(10):
        chip = np.full((24, 24), 20 if index < 9 else 200, np.uint8)
        if index < 9:
            chip[10 + index // 3, 10 + index % 3] = 255
            weights[index, 0, 10 + index // 3, 10 + index % 3] = 1
        for number in range(15):
            for folder, pixels in (("ten", chip), ("ten-regions", region)):
                Path(folder, str(index)).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(f"{folder}/{index}/{number}.png")
    graphs.save(graphs.affine(weights, [0.01, *[0] * 8, -0.5]), Path("ten.onnx"))
    line = "audit ten --regions ten-regions --model ten.onnx --no-maps --out out --fail-on-clutter"
    assert "the model recognises 9 by the background" in command(line, code=3, stream="stdout")
    assert (summary()["relies_on_clutter"], summary()["flagged_classes"], summary()["kappa"] < 0.2) == (
        True,
        ["9"],
        True,
    )


@pytest.mark.parametrize("mark", [lambda regions: regions == 0, lambda regions: regions >= 0])
def test_regions_that_leave_too_little_clutter_give_no_pass(mark):
    for path in Path("regions").glob("*/*"):
        Image.fromarray(mark(np.array(Image.open(path)))).save(path)
    command(f"{AUDIT} --no-maps --regions regions --out out --fail-on-clutter", code=3)
    assert "in 60 of 60 images the regions leave under 50% as clutter" in summary()["inconclusive_because"]


@pytest.mark.parametrize("labels", [[*LABELS[1:], LABELS[0]], [LABELS[0], *LABELS[2:], LABELS[1]]])
def test_a_model_that_disagrees_with_the_labels_gives_no_pass(labels):
    Path("simulated.toml").write_text(f"labels = {labels}")
    command(f"{AUDIT} --no-maps --regions regions --out out --fail-on-clutter", code=3)
    assert "little better than by chance" in summary()["inconclusive_because"]


@pytest.mark.parametrize(("labels", "unknown"), [(list("abcd"), 60), ([*LABELS[:3], "d"], 15)])
def test_a_model_that_lacks_the_labels_gives_no_pass(labels, unknown):
    Path("simulated.toml").write_text(f"labels = {labels}")
    command(f"{AUDIT} --no-maps --regions regions --out out --fail-on-clutter", code=3)
    assert f"{unknown} of 60 images have a label that is none of" in summary()["inconclusive_because"]


def test_kappa_and_its_standard_error():
    rng = np.random.default_rng(0)
    before = rng.choice(4, (2000, 300), p=[0.5, 0.3, 0.1, 0.1])
    after = np.where(rng.random(before.shape) < 0.4, before, rng.choice(3, before.shape))
    kappas, errors = np.array(
        [cohens_kappa(Counter(zip(*pair, strict=True))) for pair in zip(before, after, strict=True)]
    ).T
    assert kappas[0] == pytest.approx(cohen_kappa_score(before[0], after[0]))
    assert errors.mean() == pytest.approx(kappas.std(), rel=0.05)


@pytest.mark.parametrize(
    ("pairs", "left_out", "reason"),
    [
        ({(0, 0): 100}, 0, "one class"),
        ({(0, 0): 20, (1, 1): 20}, 0, "too few"),
        ({(0, 0): 98, (1, 0): 2}, 0, "fewer than 10"),
        ({(0, 0): 50, (1, 1): 50}, 12, "12 images failed"),
        ({(0, 0): 30, (0, 1): 20, (1, 0): 20, (1, 1): 30}, 0, "interval includes 0.2"),
    ],
)
def test_weak_evidence_gives_no_verdict(pairs, left_out, reason):
    verdict = judge(pairs, left_out)
    assert (verdict.relies_on_clutter, reason in verdict.inconclusive_because) == (None, True)


def test_limit_samples_across_the_classes_and_a_larger_one_only_adds():
    command(f"{AUDIT} --out out --limit 8 --fail-on-clutter", code=3)
    assert Counter(row["label"] for row in rows()) == dict.fromkeys(LABELS, 2)
    Path("out", rows()[0]["map"]).unlink()
    assert "examined 5 images" in command(f"{AUDIT} --out out --limit 12")


def test_bad_files_are_listed_and_tried_again_and_changed_ones_done_again():
    Path("chips/tank/000.png").write_bytes(b"damaged")
    Path("regions/truck/001.png").unlink()
    for litter in ("chips/.DS_Store", "chips/tank/Thumbs.db", "chips/README.txt"):
        Path(litter).write_text("no image")
    command(f"{AUDIT} --regions regions --out out")
    errors = {row["path"]: row["error"] for row in rows() if row["error"]}
    assert (summary()["images"], summary()["failed"], list(errors)) == (60, 2, ["tank/000.png", "truck/001.png"])
    assert "not a PNG" in errors["tank/000.png"]
    for name in ("000", "001"):
        shutil.copy("chips/truck/005.png", f"chips/tank/{name}.png")
    command(f"{AUDIT} --regions regions --out out")
    assert [row["path"] for row in rows() if row["correct"] == "0"] == ["tank/000.png", "tank/001.png"]
    assert len(list(Path("out/maps-of-true-class/tank").iterdir())) == 2
    options = {"target": "tank", "versus": "truck", "masks": 12, "seed": zlib.crc32(b"0/tank/000.png")}
    expected = masklight.load("simulated.onnx").explain("chips/tank/000.png", **options).saliency
    np.testing.assert_allclose(np.load("out/maps-of-true-class/tank/000.png.npy"), expected, atol=1e-6)


def test_labels_that_the_model_lacks_are_reported_and_not_scored():
    Path("chips/tank").rename("chips/TANK")
    Path("chips/truck").rename("chips/=lorry")
    assert "the model has no class '=lorry'" in command(f"{AUDIT} --out out --limit 8", stream="stderr")
    assert (summary()["accuracy"], summary()["unknown_labels"]) == (1, {"=lorry": 2})
    assert [(row["label"], row["correct"]) for row in rows()][::2] == [
        ("'=lorry", ""),
        ("TANK", "1"),
        ("carrier", "1"),
        ("launcher", "1"),
    ]
    assert rows()[0]["path"].startswith("'=lorry/")


def test_a_flat_folder_gets_a_verdict_without_labels():
    for path in list(Path("chips").glob("*/*")):
        path.rename(f"chips/{path.parent.name}{path.name}")
    command(f"{AUDIT} --out chips/out")
    assert "examined 0 images" in command(f"{AUDIT} --out chips/out")
    assert summary("chips/out").items() >= {"images": 60, "accuracy": None, "relies_on_clutter": False}.items()


def test_killed_runs_shards_and_replicas_give_the_results_of_one_plain_run(start_server):
    save_data_set(Path(), 30)
    command(f"{AUDIT} --out plain")

    for maps in (15, 40, 65):
        with running(*MASKLIGHT, *AUDIT.split(), "--out", "killed"):
            wait_until(lambda maps=maps: len(list(Path("killed").glob("maps/*/*"))) > maps, 120)
    with Records(Path("killed/audit.sqlite")) as records:
        kept = len(list(records))
    assert 65 <= kept < 120
    assert f"examined {120 - kept} images" in command(f"{AUDIT} --out killed")
    assert_same_results("killed", "plain")

    replicas = f"--server {start_server().address},{start_server().address}"
    for index, out in enumerate(["first", "second", "second"]):
        if index == 2:
            assert "shard 2/3 is missing" in command("merge first second --out merged", code=1)
        command(f"{AUDIT.replace('.onnx', '')} {replicas} --shard {index}/3 --out {out}")
    command("merge first second --out merged --fail-on-clutter")
    assert_same_results("merged", "plain")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--masks 13", "another method"),
        ("-o steps=3", "another set of options"),
        ("--regions regions", "another source of regions"),
        ("--limit 2", "holds other images' results"),
        ("--model other.onnx", "another model and contract"),
    ],
)
def test_results_made_differently_are_never_mixed(change, message):
    graphs.save(graphs.cnn(1, (64, 64)), Path("other.onnx"))
    command(f"{AUDIT} --out out --limit 4")
    before = contents("out")
    changed = f"{AUDIT.replace('--model simulated.onnx', '') if '--model' in change else AUDIT} --out out --limit 4"
    assert message in command(f"{changed} {change}", code=1)
    if "--limit" not in change:
        assert message in command(f"{changed} {change} --shard 0/2", code=1)
    assert contents("out") == before
    assert [path.name for path in Path("out").glob("*.sqlite")] == ["audit.sqlite"]


def test_another_contract_version_or_default_is_never_mixed_in_by_a_resume_or_a_merge(monkeypatch):
    command(f"{AUDIT} --out out --limit 4")
    command(f"{AUDIT} --out first --limit 4 --shard 0/2")
    with monkeypatch.context() as patch:
        patch.setattr(AutoOptions.model_fields["fragments"], "default", 51)
        assert "another version or defaults, so no image can be added" in command(
            f"{AUDIT} --out out --limit 5", code=1
        )
        command(f"{AUDIT} --out second --limit 4 --shard 1/2")
    assert "differ in their set of defaults" in command("merge first second --out merged", code=1)
    with monkeypatch.context() as patch:
        patch.setattr(describe, "__version__", "9.0")
        assert "a server runs Masklight 9.0" in command(f"{AUDIT} --out out --limit 5", code=1)
    Path("simulated.toml").write_text(f"labels = {list(LABELS)}\nmean = 0.1")
    assert "another model and contract" in command(f"{AUDIT} --out out --limit 5", code=1)


def test_a_folder_holds_one_way_of_splitting_an_audit():
    command(f"{AUDIT} --out out --limit 4 --shard 0/2")
    for other in ("--shard 0/3", ""):
        assert "split in another way" in command(f"{AUDIT} --out out --limit 4 {other}", code=1)


def test_shards_in_one_folder_split_one_list_of_images_which_may_grow():
    names = sorted(map(str, Path("chips").glob("*/*")))
    for manifest, listed in {"a": names[:50], "shifted": names[1:51]}.items():
        Path(f"{manifest}.csv").write_text("\n".join(["path", *listed]))
    audit = f"{AUDIT.replace('chips', '{}.csv')} --out out --shard {{}}/2 --limit {{}}".format
    command(audit("a", 0, 24))
    before = {path: path.read_bytes() for path in Path("out").rglob("*.npy")}
    assert "holds a shard of other images" in command(audit("shifted", 1, 24), code=1)
    assert {path: path.read_bytes() for path in Path("out").rglob("*.npy")} == before
    assert "examined 1 image" in command(audit("a", 0, 41))
    command(audit("a", 1, 41))
    assert "41 images" in command("merge out --out out")


def test_only_the_images_that_the_user_meant_are_examined():
    command(f"{AUDIT} --out chips/earlier --limit 4")
    assert [len(read_folder(Path("chips"), [])), len(list(Path("chips/earlier").rglob("*.npy")))] == [60, 4]
    assert "lies among the images and holds some" in command(f"{AUDIT} --out chips/tank", code=1)
    for form in ("NFC", "NFD"):
        shutil.copy("tank.png", Path("chips/tank", unicodedata.normalize(form, "été.png")))
    Path("m.csv").write_text("path\n" + "\n".join(map(str, Path("chips/tank").glob("*t*"))), encoding="utf-8")
    for images in ("chips", "m.csv"):
        assert "read as the same name" in command(f"{AUDIT.replace('chips', images)} --out out", code=1)


def test_files_of_the_users_are_not_overwritten():
    Path("results.csv").write_text("path\ntank.png\n")
    assert "isn't from an audit" in command(f"{AUDIT} --out .", code=1)
    assert "would write over the images" in command(f"{AUDIT.replace('chips', 'results.csv')} --out .", code=1)
    assert Path("results.csv").read_text() == "path\ntank.png\n"
    command(f"{AUDIT} --out shards --shard 0/1 --limit 1")
    Path("mine/maps/tank").mkdir(parents=True)
    Path("mine/maps/tank/000.png.npy").write_text("mine")
    for line in (f"{AUDIT} --out mine", f"{AUDIT} --out mine --shard 0/2", "merge shards --out mine"):
        assert "maps that isn't from an audit" in command(line, code=1)
    assert [path.name for path in Path("mine").rglob("*.*")] == ["000.png.npy"]
    Path("simulated.onnx").unlink()
    assert "holds files that the demo would write over" in command("demo --out .", code=2)


def test_a_newer_format_or_a_second_run_is_refused():
    command(f"{AUDIT} --out out --limit 1")
    with Records(Path("out/audit.sqlite")):
        assert "another audit is using it" in command(f"{AUDIT} --out out", code=1)
    database = sqlite3.connect("out/audit.sqlite")
    database.execute("PRAGMA user_version = 4")
    database.close()
    assert "has format 4" in command(f"{AUDIT} --out out", code=1)


def test_a_wrong_option_fails_the_run_and_does_not_spoil_the_folder():
    assert "'gird': unknown key" in command(f"{AUDIT} --out out -o gird=3", code=1)
    assert "examined 2 images" in command(f"{AUDIT} --out out --limit 2")


def test_a_manifest_gives_labels_regions_and_boxes_and_its_maps_stay_in_the_folder():
    Path("lists").mkdir()
    Path("lists/m.csv").write_text(
        'path,label,region,box\n../chips/tank/000.png,tank,../regions/tank/000.png,\n../truck.png,truck,,"16:48,16:48"\n'
        "../carrier.png,,,\n../gone.png,tank,,\n"
    )
    command(f"{AUDIT.replace('chips', 'lists/m.csv')} --out out")
    found = {Path(row["path"]).name: row for row in rows()}
    assert [found[name]["correct"] for name in ("000.png", "truck.png", "carrier.png")] == ["1", "1", ""]
    assert (bool(found["000.png"]["evidence_shadow"]), found["truck.png"]["evidence_shadow"]) == (True, "")
    assert found["gone.png"]["error"] == "'gone.png' is missing"
    assert len(list(Path("out/maps").rglob("*.npy"))) == 3


@pytest.mark.parametrize(("model", "flagged"), [("gapnet", False), ("clutter", True)])
@pytest.mark.parametrize("regions", ["--regions {}/mstar/test_regions", ""])
def test_mstar_models(model, flagged, regions, data):
    options = f"{regions.format(data)} --limit 400 --no-maps --out out"
    command(f"audit {data}/mstar/test --model {data}/models/mstar_{model}.onnx {options}")
    assert (summary()["relies_on_clutter"], summary()["verdict"]) == (flagged, "fail" if flagged else "pass")
