"""The manual: its examples run, its links lead somewhere, and it names all that users can type."""

import re
import tomllib
from pathlib import Path

import pytest

import masklight
from masklight.contract.keys import Contract
from masklight.methods import METHODS
from masklight.metrics.options import MetricOptions
from masklight_cli.demo.samples import DETECTOR, save_data_set, save_model, save_samples, save_scene
from masklight_cli.main import main
from masklight_client.wire import SERVICE
from tests.helpers import command

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}


def examples(text):
    """Blocks marked `console` need a cluster, a compiler or a terminal of their own, and PyTorch is optional."""
    blocks = re.findall(r"^```(python|sh|toml|csv)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in blocks if "import torch" not in code]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(PAGES[page])], ids=lambda page: page.name)
def test_the_examples_run_in_the_demos_folder(page, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_samples(tmp_path)
    save_scene(save_model(DETECTOR, tmp_path).parent)
    save_data_set(tmp_path, 15 if "--fail-on-clutter\n" in PAGES[page] else 1)
    for language, code in examples(PAGES[page]):
        if language == "python":
            exec(code.replace("127.0.0.1:50051", server.address), {})
        elif code.startswith("# gate.toml"):
            Path("gate.toml").write_text(code)
        elif language == "toml":
            Path("simulated.toml").write_text(code)
            assert masklight.load("simulated.onnx").labels == tomllib.loads(code)["labels"]
        elif language == "csv":
            Path("manifest.csv").write_text(code)
            assert ", 0 failed" in command("audit manifest.csv --model simulated.onnx --out from-manifest")
        else:
            for line in code.splitlines():
                too_few_to_pass = 3 if "--gate " in line else 0
                assert command(line.removeprefix("masklight "), too_few_to_pass, "stdout")


def test_every_link_leads_to_a_file_and_a_heading():
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", PAGES[target], re.MULTILINE)
                assert anchor in [
                    heading.lower().replace(" ", "-").replace("'", "").replace("`", "") for heading in headings
                ], (
                    page.name,
                    anchor,
                )


def test_every_option_is_in_the_manual():
    flags = {
        max(option.opts, key=len) for each in main.commands.values() for option in each.params if "-" in option.opts[0]
    }
    schemas = [Contract, MetricOptions, *(method.options for method in METHODS.values())]
    names = {*flags, *METHODS, *SERVICE.methods_by_name, *(name for schema in schemas for name in schema.model_fields)}
    manual = "\n".join(PAGES.values())
    assert [name for name in sorted(names) if not re.search(rf"[` \[]{re.escape(name)}[` =]", manual)] == []
