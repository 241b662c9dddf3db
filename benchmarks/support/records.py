"""Per-image results on disk, so that a long benchmark resumes where it stopped."""

import hashlib
import json

from tqdm import tqdm

import masklight
from benchmarks.support.data import OUT


def collect(name, model, settings, images, measure):
    """`measure(image)` for each image. Another model, contract, image or `settings` never reuses a record."""
    setup = repr((masklight.__version__, model.digest, model.black_box.keys, settings)).encode()
    folder = OUT / f"{name}-{model.name}-{hashlib.sha256(setup).hexdigest()[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    records = []
    for image in tqdm(images, desc=name, disable=None):
        path = folder / f"{image.stem}-{hashlib.sha256(image.read_bytes()).hexdigest()[:8]}.json"
        if not path.exists():
            path.with_suffix(".part").write_text(json.dumps(measure(image)))
            path.with_suffix(".part").replace(path)
        records.append(json.loads(path.read_text()))
    return records
