import json
import os
import pty
import subprocess
import sys
import termios
import tomllib

import numpy as np
import pytest
from PIL import Image

import masklight
from masklight_cli.demo.samples import save_samples
from tests import graphs
from tests.helpers import command, noise
from tests.processes import MASKLIGHT


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_samples(tmp_path)


def colours(path):
    """The shares of a figure's pixels that are clearly red, and clearly blue."""
    red, _, blue = np.asarray(Image.open(path).convert("RGB"), int).transpose(2, 0, 1)
    return (red > blue + 60).mean(), (blue > red + 60).mean()


def test_demo(tmp_path):
    rows = [line.split() for line in command("demo --out new").splitlines()]
    overall = {(row[0], row[2]): float(row[5]) for row in rows if len(row) == 9 and row[0] == row[1]}
    assert len(overall) == 20
    for (chip, _), score in overall.items():
        assert score >= overall[chip, "random"]
    assert colours("new/demo.png")[0] > 0.01


def test_explain_saves_the_librarys_map_and_a_figure(simulated, tank):
    output = command(
        "explain tank.png --model simulated.onnx --method rise --masks 200 -o grid=6 --out m.npy --out f.png"
    )
    np.testing.assert_allclose(
        np.load("m.npy"), simulated.explain(tank.pixels, method="rise", masks=200, grid=6).saliency, atol=1e-5
    )
    assert output.startswith(f"tank: {simulated.predict(tank.pixels).score:.3f}\nrise, 201 forwards on ")
    red, blue = colours("f.png")
    assert red > 2 * blue > 0


def test_explain_through_a_server(server):
    result = json.loads(
        command(f"explain tank.png --model simulated --server {server.address} --target 1 --masks 9 --json")
    )
    assert (result["label"], result["top_label"], result["options"]["masks"]) == ("truck", "tank", 9)


def test_evaluate_prints_json_or_tables_and_draws_the_curves(simulated, tank):
    np.save("mine.npy", tank.regions == 1)
    line = "evaluate tank.png --model simulated.onnx --saliency mine.npy --target tank --region tank-regions.png"
    result = json.loads(command(f"{line} --json"))
    expected = simulated.evaluate(tank.pixels, tank.regions == 1, target=0)
    assert (result["overall"], result["proportion"], result["pointing_hit"]) == (
        pytest.approx(expected.overall),
        1,
        True,
    )
    tables = command(f"{line} --baselines --out curves.png")
    assert f"{expected.overall:.3f}" in tables
    assert "brightness" in tables
    assert colours("curves.png")[0] > 0.003


def test_compare_leaves_out_methods_that_cannot_apply(tmp_path):
    graphs.save(graphs.linear(np.full((64, 64), 1 / 4096)), tmp_path / "flat.onnx")
    results = json.loads(command("compare tank.png --model flat.onnx --masks 20 --steps 4 --json"))
    assert "rise" in results
    assert "grad-cam" not in results
    assert min(colours("tank-compare.png")) > 0


def test_inspect_says_what_it_inferred_and_its_starter_contract_loads(tmp_path):
    path = graphs.save_rewritten(graphs.cnn(1, (64, 64)), "log-softmax", tmp_path)
    output = command(f"inspect {path.name} tank.png")
    assert "the graph ends in LogSoftmax" in output
    assert f"{masklight.load(path).predict('tank.png').score:.3f}" in output
    starter = command(f"inspect {path.name} --toml")
    assert tomllib.loads(starter).items() >= {"output": "log-probabilities", "size": [64, 64]}.items()
    path.with_suffix(".toml").write_text(starter)
    assert command(f"inspect {path.name} --toml") == starter


def test_a_label_stays_text_in_a_figure(tmp_path):
    (tmp_path / "simulated.toml").write_text("labels = ['$\\oops{$', 'b', 'c', 'd']")
    assert command("explain tank.png --model simulated.onnx --masks 9 --out f.png").startswith("$\\oops{$: ")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("--model gone.onnx", 1, "can't read gone.onnx"),
        ("--model simulated.onnx --target boat", 1, "no class is labelled 'boat'"),
        ("--model simulated.onnx --max-pixels 99", 1, "99 pixels; ask for less, or raise the limit (--max-pixels)"),
        ("--model simulated.onnx --out tank.png", 2, "tank.png is an input, and would be overwritten"),
        ("--model simulated.onnx --out map.txt", 2, "must end in .npy or .png"),
        ("--model simulated.onnx --model other.onnx", 2, "--model is given 2 times, but takes one value"),
        ("--model simulated.onnx --target tank --target=truck", 2, "--target is given 2 times"),
        ("--model simulated.onnx --window 1,2,3,4", 2, "isn't ROWS,COLUMNS"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(arguments, code, message):
    assert message in command(f"explain tank.png {arguments}", code)


def test_a_terminal_gets_a_progress_bar(server):
    Image.fromarray(noise(300, 300)).save("large.png")
    terminal, child = pty.openpty()
    termios.tcsetwinsize(child, (24, 100))
    options = ["--model", "radar", "--server", server.address, "--method", "rise", "--masks", "99999"]
    with subprocess.Popen([*MASKLIGHT, "explain", "large.png", *options], stderr=child) as process:
        os.close(child)
        shown = b""
        try:
            while b"/100000" not in shown:
                shown += os.read(terminal, 1000)
        finally:
            process.kill()
    assert b" images" in shown


def test_help_imports_no_heavy_library():
    code = "import sys, masklight_cli.main; print(*sys.modules)"
    assert not {"numpy", "grpc", "masklight"} & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )


def test_explaining_a_chip_imports_only_what_it_needs(tmp_path):
    model, _ = save_samples(tmp_path)
    line = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "masklight_cli",
        "explain",
        tmp_path / "tank.png",
        "--model",
        model,
    ]
    imported = set(subprocess.run(line, capture_output=True, text=True, check=True).stderr.split())
    heavy = {"scipy.special", "scipy.ndimage", "scipy.linalg", "matplotlib", "grpc", "jinja2", "skimage", "sklearn"}
    assert ("onnxruntime" in imported, imported & heavy) == (True, set())
