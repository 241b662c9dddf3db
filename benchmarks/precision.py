"""What a reduced precision gains in time, and how far it moves a map."""

import functools
import json
import shutil
import tempfile
from pathlib import Path

import click

import masklight
from benchmarks.support import data
from benchmarks.support.tables import show
from benchmarks.support.timing import medians
from tests.helpers import correlation


def load_reduced(path, precision, calibration, device="auto"):
    with tempfile.TemporaryDirectory() as folder:
        for file in path.parent.glob(f"{path.stem}.*"):
            shutil.copyfile(file, Path(folder, file.name))
        contract = Path(folder, f"{path.stem}.toml")
        pattern = json.dumps(str(calibration.absolute() / "**/*"))
        contract.write_text(f'precision = "{precision}"\ncalibration = {pattern}\n{contract.read_text()}')
        return masklight.load(Path(folder, path.name), device=device)


@click.command(help=__doc__)
@data.model_option("mstar_alexnet")
@data.path_option("--calibration", data.DATA / "mstar/train", "A folder of nothing but images.")
@data.path_option("--images", data.DATA / "mstar/test", "Another, to explain.")
@click.option("--precision", default="int8")
@click.option("--count", default=5)
@click.option("--masks", default=500)
def main(model, calibration, images, precision, count, masks):
    full, reduced = masklight.load(model), load_reduced(model, precision, calibration)
    paths = sorted(path for path in images.rglob("*") if path.is_file())
    alike = []
    for path in paths[:: len(paths) // count][:count]:
        options = {"method": "rise", "fill": "blur", "masks": masks, "target": full.predict(path).target}
        calls = {each: functools.partial(each.explain, path, **options) for each in (full, reduced)}
        expected, found = (call() for call in calls.values())
        alike.append(correlation(expected.saliency[expected.seen.slices], found.saliency[expected.seen.slices]))
    seconds = medians(calls, rounds=3, warm=True)
    row = [full.name, f"{seconds[full] / seconds[reduced]:.1f}", f"{min(alike):.3f}"]
    show(reduced.black_box.reasons["precision"], ["model", "× the speed", "lowest correlation of maps"], [row])


if __name__ == "__main__":
    main()
