"""The default method's maps: planted flaws, the controls, and the neutral panel with times, beside other explainers."""

import click

from benchmarks.maps import controls, hits, report, white_box
from benchmarks.maps.panel import panel_scores
from benchmarks.maps.suites import SUITES
from benchmarks.maps.times import costs
from benchmarks.support import data

PARTS = ("flaws", "controls", "white-box", "panel")


@click.command(help=__doc__)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS)
@click.option("--suite", "names", type=click.Choice(SUITES), multiple=True, default=list(SUITES), help="Of the panel.")
@click.option("--images", type=click.IntRange(2), help="For each flaw, control and suite.")
def main(parts, names, images):
    if "flaws" in parts:
        hits.show_table(images or 50)
    if "controls" in parts:
        controls.show_table(images or 100)
    if "white-box" in parts:
        white_box.show_tables(images or 10)
    if "panel" in parts:
        results = {}
        for name in names:
            suite = SUITES[name]
            cases = suite.cases(images or suite.count)
            results[name] = panel_scores(suite, cases), costs(suite, cases[0])
            report.show_tables(name, suite, *results[name])
        report.plot(results, data.OUT / "peers.png")
        print(f"\nsaved {data.OUT / 'peers.png'}")


if __name__ == "__main__":
    main()
