"""A figure like C-RISE's figure 7: a chip of each class under the six methods that the paper compares."""

import click

import masklight
from benchmarks.support import data
from benchmarks.support.inputs import inputs_of
from masklight_api.figures import comparison_figure

METHODS = ["grad-cam", "grad-cam++", "xgrad-cam", "score-cam", "rise", "c-rise"]


@click.command(help=__doc__)
@data.model_option("mstar_alexnet")
@data.images_option
@click.option("--out", default=data.OUT / "c-rise-figure-7.png")
def main(model, images, out):
    model = masklight.load(model)
    rows = []
    for chip in data.stratified(images, sum(path.is_dir() for path in images.iterdir())):
        seen = inputs_of(model, chip).chip.placement.seen
        scored = model.compare(
            chip, window=seen, methods=METHODS, metrics="insertion-deletion", seed=data.seed_of(chip)
        )
        rows.append(scored)
    data.OUT.mkdir(exist_ok=True)
    comparison_figure(rows, widest=1 + len(METHODS)).savefig(out, dpi=60)
    print(f"saved {out}")


if __name__ == "__main__":
    main()
