"""Masklight, through its SDK, beside other explainers: time, memory, forwards and faithfulness."""

import tempfile
from pathlib import Path

import click

from benchmarks.peers import report
from benchmarks.peers.scores import overall_scores
from benchmarks.peers.suites import SUITES
from benchmarks.peers.times import costs
from benchmarks.support import data
from benchmarks.support.timing import served


@click.command(help=__doc__)
@click.option("--suite", "names", type=click.Choice(SUITES), multiple=True, default=list(SUITES))
@click.option("--images", type=click.IntRange(2), help="By default 100 chips, or 30 photographs.")
@data.path_option("--masklight", ".venv/bin/masklight", "The command, in an environment of its own.")
def main(names, images, masklight):
    results = {}
    for name in names:
        suite = SUITES[name]
        sample = suite.images(images or suite.count)
        with tempfile.TemporaryDirectory() as folder:
            for file in suite.model.parent.glob(f"{name}.*"):
                Path(folder, file.name).write_bytes(file.read_bytes())
            with served(folder, "--device", "cpu", masklight=[masklight]) as (server, client):
                timed = costs(server, client, suite, sample[0], suite.rounds)
                results[name] = overall_scores(client, suite, sample), timed
        report.show_table(name, suite, *results[name])
    report.plot(results, data.OUT / "peers.png")
    print(f"\nsaved {data.OUT / 'peers.png'}")


if __name__ == "__main__":
    main()
