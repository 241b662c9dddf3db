"""Draw the manual's pictures from the demo's model and chips: python scripts/draw-pictures.py"""

from pathlib import Path

import masklight
from masklight.methods import METHODS
from masklight_cli.demo.samples import MODEL, sample_chips

PICTURES = Path(__file__).parents[1] / "docs/pictures"


def save(result, name):
    result.plot().savefig(PICTURES / f"{name.replace('++', '-plus-plus')}.png", dpi=70)


model, chip = masklight.load(MODEL, device="cpu"), sample_chips()[0]
for method in METHODS.keys() - {"fast-mfpp"}:
    save(model.explain(chip.pixels, method=method), method)
save(model.explain(chip.pixels, segments="scatterers"), "scatterers")
methods, metrics = ["auto", "c-rise", "fast-mfpp"], ["neutral", "location"]
compared = model.compare(chip.pixels, methods=methods, metrics=metrics, region=chip.regions)
save(compared, "compare")
scored = model.evaluate(chip.pixels, baselines=True)
save(scored, "curves")
