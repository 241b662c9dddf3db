"""SLIC superpixels, with settings that suit the picture."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from masklight.arrays import Floats, Integers
from masklight.case import Case
from masklight.methods.base import SamplingOptions

SMALLEST_FRAGMENT = 4  # pixels


class SuperpixelOptions(SamplingOptions):
    compactness: Annotated[float, Field(ge=1e-3, le=1e3)] | None = None
    sigma: Annotated[float, Field(ge=0, le=100)] | None = None

    def resolved(self, case: Case) -> Self:
        # Colour is segmented in Lab, whose distances are about a hundred times those of 0..1 values.
        compactness, sigma = (10, 1) if case.chip.picture.shape[2:] == (3,) else (0.15, 1.25)
        return self.model_copy(
            update={
                "compactness": self.compactness or compactness,
                "sigma": sigma if self.sigma is None else self.sigma,
            }
        )

    def segment(self, case: Case, fragments: int) -> Integers:
        """A label image, from 0."""
        return case.remembered(("segments", fragments), lambda: self._slic(case.chip.picture, fragments))

    def _slic(self, picture: Floats, fragments: int) -> Integers:
        from skimage.segmentation import slic  # slow to import, and few methods need it

        labels: Integers = slic(
            picture,
            n_segments=fragments,
            compactness=self.compactness,
            sigma=self.sigma,
            start_label=0,
            channel_axis=-1 if picture.ndim == 3 else None,
        ).astype(np.int64)
        return labels


def most_fragments(case: Case) -> int:
    return max(1, case.size[0] * case.size[1] // SMALLEST_FRAGMENT)
