"""Fits `FEEDBACK` of the method auto: how much noisier its reruns are than its regression expects.

It uses only the project's own models and images, so that benchmarks.uncertainty can check it on others.
Run it from the repository's root: .venv/bin/python scripts/fit-feedback.py
"""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage, optimize

import masklight
from masklight.methods import auto
from masklight_cli.demo.samples import MODEL
from masklight_cli.demo.simulator import LABELS, simulate

sys.path.append(str(Path(__file__).parents[1]))
from tests import graphs

MASKS, FRAGMENTS, FILLS = (72, 216, 600, 2000), (25, 50, 200), (None, "zero")
IMAGES, SEEDS = 6, 3
OVERCLAIM_WEIGHT = 2  # a map that looks surer than it is does more harm than one that looks less sure


def measure(model, images, **options):
    """Each run's share of noise as the regression sees it, and the mean correlation of the reruns."""
    shares, correlations = [], []
    for index, image in enumerate(images):
        runs = [model.explain(image, seed=SEEDS * index + seed, **options) for seed in range(SEEDS)]
        shares += [1 - run.stability for run in runs]
        correlations += np.corrcoef([run.saliency.ravel() for run in runs])[np.triu_indices(SEEDS, 1)].tolist()
    return shares, np.mean(correlations)


def main():
    auto.FEEDBACK, auto.SPLIT_AGAIN = (0, 0, 0), 1
    rng = np.random.default_rng(7)
    chips = [simulate(label, rng).pixels for label in itertools.islice(itertools.cycle(LABELS), IMAGES)]
    with tempfile.TemporaryDirectory() as folder:
        untrained = masklight.load(graphs.save(graphs.cnn(1, (64, 64)), Path(folder, "untrained.onnx")))
        patch = graphs.patch_reader((64, 64), slice(4, 16), slice(46, 58))
        reader = masklight.load(graphs.save(patch, Path(folder, "reader.onnx")))
    hills = [ndimage.gaussian_filter(rng.random((64, 64)), 4) for _ in chips]
    scenes = [chip / 512 + (hill - hill.min()) / np.ptp(hill) / 2 for chip, hill in zip(chips, hills, strict=True)]
    trained = masklight.load(MODEL)
    cells = [
        (masks, fragments, *measure(model, images, masks=masks, fragments=fragments, fill=fill))
        for model, images in ((trained, chips), (untrained, chips), (reader, chips), (trained, scenes))
        for masks, fragments, fill in itertools.product(MASKS, FRAGMENTS, FILLS)
    ]

    def overclaims(constants):
        return np.array(
            [
                np.mean([1 - auto.amplified(share, auto.feedback(constants, masks, fragments)) for share in shares])
                - correlation
                for masks, fragments, shares, correlation in cells
            ]
        )

    def weighted(constants):
        gaps = overclaims(constants)
        return np.where(gaps > 0, OVERCLAIM_WEIGHT, 1) * gaps

    constants = optimize.least_squares(weighted, [2, 0.5, 0.5]).x.round(2)
    gaps = overclaims(constants)
    print(f"FEEDBACK = {tuple(constants.tolist())}; stability less correlation: {gaps.min():.2f} to {gaps.max():.2f}")


if __name__ == "__main__":
    main()
