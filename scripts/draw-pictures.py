"""Draw the manual's pictures from the demo's models and chips, with Chromium at hand.

python scripts/draw-pictures.py
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import masklight
from masklight_cli.demo.samples import DETECTOR, FLAWED_MODEL, MODEL, sample_chips, save_data_set, save_scene

PICTURES = Path(__file__).resolve().parents[1] / "docs/pictures"


def save(result, name):
    result.plot().savefig(PICTURES / f"{name.replace('++', '-plus-plus')}.png", dpi=70)


model, chip = masklight.load(MODEL, device="cpu"), sample_chips()[0]
for method in {info.name for info in model.info().methods if not info.unavailable} - {"fast-mfpp"}:
    save(model.explain(chip.pixels, method=method), method)
save(model.explain(chip.pixels, segments="scatterers"), "scatterers")
methods, metrics = ["auto", "c-rise", "fast-mfpp"], ["neutral", "location"]
compared = model.compare(chip.pixels, methods=methods, metrics=metrics, region=chip.regions)
save(compared, "compare")
scored = model.evaluate(chip.pixels, baselines=True)
save(scored, "curves")

with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), sync_playwright() as playwright:
    detector, scene = masklight.load(DETECTOR, device="cpu"), save_scene(Path())
    save(detector.predict(scene, window=(96, 336, 32, 368)), "detections")
    masklight.explain_scene(detector, scene, out=PICTURES / "scene.png")
    save_data_set(Path(), 20, flawed=True)
    result = masklight.audit(masklight.load(FLAWED_MODEL), "chips", regions="regions", out="audit", maps=False)
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    page.set_viewport_size({"width": 1090, "height": 900})
    page.goto((result.out / "report.html").absolute().as_uri())
    finding = page.locator(".finding").bounding_box()
    clip = {"x": 0, "y": 0, "width": 1090, "height": finding["y"] + finding["height"] + 16}
    page.screenshot(path=PICTURES / "finding.png", clip=clip)
