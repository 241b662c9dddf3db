"""Masks that keep or hide whole superpixels."""

from dataclasses import dataclass

import numpy as np

from masklight.core.arrays import Array, Floats, Integers, Size
from masklight.core.call import checkpoint
from masklight.images.scale import nearest
from masklight.perturbations.masks import ALL, SummableMasks


@dataclass(frozen=True)
class FragmentMasks(SummableMasks):
    """Mask n is `kept[n][labels]`."""

    kept: Array  # [masks, fragments], in 0..1
    labels: Integers

    # Gathering whole rows of a [fragments, batch] table is several times faster than gathering single values.
    inputs = "int64[H,W] labels, float[F,N] table"
    graph = """gathered = Gather(table, labels)
               mask = Transpose<perm = [2, 0, 1]>(gathered)"""

    def __len__(self) -> int:
        return len(self.kept)

    def constants(self) -> dict[str, Array]:
        return {"labels": self.labels}

    def codes(self, rows: Integers) -> dict[str, Array]:
        return {"table": self.kept[rows].T.astype(np.float32)}

    def weighted_sum(self, weights: Floats, rows: slice = ALL) -> Floats:
        total: Floats = np.einsum("n,nf->f", weights[rows], self.kept[rows])[self.labels]
        return total


@dataclass(frozen=True)
class ShiftedFragmentMasks(SummableMasks):
    """Mask n is `kept[n][labels]`, where `labels` is larger than the image, cropped to `size` at `offsets[n]`."""

    kept: Array
    labels: Integers
    offsets: Integers
    size: Size

    inputs = "int64[L] labels, int64[H,W] crop, int64[N,1,1] shifts, int64[N,1,1] starts, float[B] table"
    graph = """places = Add(crop, shifts)
               fragments = Gather(labels, places)
               indices = Add(fragments, starts)
               mask = Gather(table, indices)"""

    def __len__(self) -> int:
        return len(self.kept)

    def constants(self) -> dict[str, Array]:
        crop = np.arange(self.size[0])[:, None] * self.labels.shape[1] + np.arange(self.size[1])
        return {"labels": self.labels.ravel(), "crop": crop}

    def codes(self, rows: Integers) -> dict[str, Array]:
        return {
            "shifts": (self.offsets[rows] @ (self.labels.shape[1], 1)).reshape(-1, 1, 1),
            "starts": np.arange(len(rows)).reshape(-1, 1, 1) * self.kept.shape[1],
            "table": self.kept[rows].astype(np.float32).ravel(),
        }

    def weighted_sum(self, weights: Floats, rows: slice = ALL) -> Floats:
        height, width = self.size
        total = np.zeros(self.size)
        for weight, kept, (top, left) in zip(weights[rows], self.kept[rows], self.offsets[rows], strict=True):
            checkpoint()
            total += (weight * kept).take(self.labels[top : top + height, left : left + width])
        return total


def enlarged(masks: FragmentMasks, offset: float, rng: np.random.Generator) -> ShiftedFragmentMasks:
    """MFPP's mask upscaling offset: each mask at (1 + offset) times its size, cropped at random."""
    height, width = masks.labels.shape
    large = round(height * (1 + offset)), round(width * (1 + offset))
    offsets = rng.integers(0, (large[0] - height, large[1] - width), (len(masks), 2), endpoint=True)
    return ShiftedFragmentMasks(masks.kept, nearest(masks.labels, large), offsets, (height, width))
