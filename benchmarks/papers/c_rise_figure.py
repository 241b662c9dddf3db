"""A figure like C-RISE's figure 7: a chip of each class under the six methods that the paper compares."""

import click

import masklight
from benchmarks.support import data
from masklight_cli import figures
from masklight_cli.pictures import read_picture

METHODS = ["grad-cam", "grad-cam++", "xgrad-cam", "score-cam", "rise", "c-rise"]


@click.command(help=__doc__)
@data.model_option("mstar_alexnet")
@data.images_option
@click.option("--out", default=data.OUT / "c-rise-figure-7.png")
def main(model, images, out):
    model = masklight.load(model)
    rows = []
    for chip in data.stratified(images, sum(path.is_dir() for path in images.iterdir())):
        seen = model.open_case(chip, (), {})[0].chip.placement.seen
        scored = model.compare(
            chip, window=seen, methods=METHODS, metrics="insertion-deletion", seed=data.seed_of(chip)
        )
        rows.append((read_picture(chip, seen.size, vars(seen)), scored))
    data.OUT.mkdir(exist_ok=True)
    figures.save(figures.comparison_figure(rows, widest=1 + len(METHODS)), out, dpi=60)
    print(f"saved {out}")


if __name__ == "__main__":
    main()
