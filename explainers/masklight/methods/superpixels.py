"""The options of the methods that let users set their superpixels."""

from typing import Annotated, Self

from pydantic import Field

from masklight.case import Case
from masklight.images.superpixels import Superpixels, superpixels, usual_settings
from masklight.methods.base import BernoulliOptions


class SuperpixelOptions(BernoulliOptions):
    compactness: Annotated[float, Field(ge=1e-3, le=1e3)] | None = None
    sigma: Annotated[float, Field(ge=0, le=100)] | None = None

    def resolved(self, case: Case) -> Self:
        return self.model_copy(update=dict(zip(("compactness", "sigma"), self._settings(case), strict=True)))

    def segment(self, case: Case, fragments: int) -> Superpixels:
        return case.remembered(
            ("segments", fragments), lambda: superpixels(case.chip.picture, fragments, *self._settings(case))
        )

    def _settings(self, case: Case) -> tuple[float, float]:
        compactness, sigma = usual_settings(case.chip.picture)
        return self.compactness or compactness, sigma if self.sigma is None else self.sigma
