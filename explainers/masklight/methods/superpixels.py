"""The options of the methods that let users set their superpixels."""

from typing import Annotated, Self

from pydantic import Field

from masklight.images.superpixels import Superpixels, superpixels, usual_settings
from masklight.methods.base import BernoulliOptions
from masklight.running.inputs import Inputs


class SuperpixelOptions(BernoulliOptions):
    compactness: Annotated[float, Field(ge=1e-3, le=1e3)] | None = None
    sigma: Annotated[float, Field(ge=0, le=100)] | None = None

    def resolved(self, inputs: Inputs) -> Self:
        return self.model_copy(update=dict(zip(("compactness", "sigma"), self._settings(inputs), strict=True)))

    def segment(self, inputs: Inputs, fragments: int) -> Superpixels:
        return superpixels(inputs.chip.picture, fragments, *self._settings(inputs))

    def _settings(self, inputs: Inputs) -> tuple[float, float]:
        compactness, sigma = usual_settings(inputs.chip.picture)
        return self.compactness or compactness, sigma if self.sigma is None else self.sigma
