"""A served model as a backend, so that the audit can put images together here and have the server score them."""

from dataclasses import dataclass

import numpy as np

from masklight.auditing.sources import AuditError
from masklight.backends.black_box import BlackBox
from masklight.backends.network import Network
from masklight.contract.inputs import TensorInfo, resolve_input
from masklight.contract.keys import Contract
from masklight.contract.scores import OutputSpec
from masklight.core.arrays import Array
from masklight.core.limits import Limits
from masklight.core.workers import Workers
from masklight.devices.device import open_device
from masklight.model import Model
from masklight.version import __version__
from masklight_api import Explainer, MasklightError, ModelInfo


@dataclass(frozen=True, kw_only=True)
class ServedNetwork(Network):
    """Its outputs are probabilities, which the server has read from the model's own."""

    served: Explainer
    digest: str
    has_batch_axis: bool

    def run(self, batch: Array) -> Array:
        images, rows = list(batch) if self.has_batch_axis else [batch], []
        for result in self.served.predict_many(images, input="model", model_digest=self.digest, progress_bar=False):
            if isinstance(result, MasklightError):
                raise result
            check_version(result.provenance.version)
            rows.append(result.probabilities)
        return np.stack(rows)

    def usual_batch_size(self, values_an_image: int) -> int:
        return 2**22 // values_an_image  # each batch costs a round trip


def as_model(explainer: Explainer, info: ModelInfo) -> Model:
    """A loaded model stays as it is."""
    if isinstance(explainer, Model):
        return explainer
    keys = Contract.parse(info.contract)
    spec = resolve_input(TensorInfo("", info.input_dtype, tuple(side or None for side in info.input_shape)), keys)
    batched = spec.layout.startswith("n")
    network = ServedNetwork(
        device=open_device("cpu"),
        workers=Workers(1, inline=True),
        one_at_a_time=not batched,
        served=explainer,
        digest=info.digest,
        has_batch_axis=batched,
    )
    black_box = BlackBox(
        name=info.name,
        weights_digest=info.weights_digest,
        keys=keys,
        input=spec,
        output=OutputSpec("", "probabilities", len(info.labels), exclusive=keys.output != "multilabel-logits"),
        labels=tuple(info.labels),
        network=network,
        probe_size=(spec.height or 0, spec.width or 0),
        reasons={},
        precision="",
    )
    return Model(black_box, Limits())


def check_version(version: str) -> None:
    """The defaults that an audit records are this installation's."""
    if version != __version__:
        raise AuditError(f"a server runs Masklight {version or '0.1.0'}, and an audit needs this one, {__version__}")
