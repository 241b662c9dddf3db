"""A model whose contract is settled: loaded, probed and ready to score images."""

import hashlib
import json
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

from masklight.backends.network import Network
from masklight.contract.inputs import InputSpec
from masklight.contract.keys import CHANNEL_COUNTS, CONNECTION_KEYS, Contract
from masklight.contract.scores import OutputSpec
from masklight.core.arrays import Size
from masklight.core.errors import ModelError

CHANGE_NO_SCORE = ("weights_digest", "batch_size")
INPUT_COPIES = 8  # of a batch, on its way to a model whose own memory isn't ours to count; JSON takes the most


@dataclass(frozen=True, eq=False, kw_only=True)
class BlackBox:
    name: str
    weights_digest: str
    keys: Contract
    input: InputSpec
    output: OutputSpec
    labels: tuple[str, ...]
    network: Network
    probe_size: Size
    reasons: dict[str, str]  # where each key that the contract leaves out came from, and how `batch` was decided
    precision: str
    files: tuple[Path, ...] = ()  # all that it was read from, or would be if they existed
    calibration_digests: tuple[str, ...] = ()  # of the images that set int8's ranges

    def activation_bytes(self, size: Size) -> int:
        """An upper estimate of the memory that one image of this size needs while it is scored."""
        return INPUT_COPIES * 4 * self.input.channels * prod(self.input.framed_size(size))

    @property
    def detects(self) -> bool:
        return self.keys.detector is not None

    @property
    def contract(self) -> dict[str, Any]:
        """Every key that has a value, as the `.toml` would give it, but for the labels and the way to an endpoint."""
        spec = self.input
        colours = next((name for name, count in CHANNEL_COUNTS.items() if count == spec.channels), self.keys.channels)
        values = self.keys.model_dump(mode="json", exclude={"labels", *CONNECTION_KEYS}, exclude_none=True) | {
            "output": self.output.kind,
            "output_name": self.output.name,
            "layout": spec.layout,
            "size": [spec.height, spec.width] if spec.height and spec.width else None,
            "channels": "bgr" if spec.bgr else colours,
            "scale": spec.scale,
        }
        return {key: values[key] for key in Contract.model_fields if values.get(key) or values.get(key) == 0}

    @cached_property
    def digest(self) -> str:
        """Of all that decides a score or its label: the weights, and the contract as resolved."""
        contract = {key: value for key, value in self.contract.items() if key not in (*CHANGE_NO_SCORE, "calibration")}
        identity = [self.weights_digest, contract, self.labels, self.calibration_digests]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()


def check_weights(keys: Contract, name: str, weights_digest: str) -> None:
    if keys.weights_digest not in (None, weights_digest):
        raise ModelError(f"weights_digest: the contract is for other weights; those of {name} are {weights_digest}")


def resolve_labels(
    keys: Contract, output: OutputSpec, embedded: tuple[str, ...] | None = None
) -> tuple[tuple[str, ...], str]:
    """The labels, and where they came from. `embedded` are those that the model itself names."""
    if embedded and len(embedded) != output.classes:
        raise ModelError(
            f"the graph names {len(embedded)} classes but gives {output.columns} scores, as a one-against-one SVM "
            "does; export it with probabilities"
        )
    if keys.labels is None:
        return (embedded, "the graph") if embedded else (tuple(map(str, range(output.classes))), "class indices")
    labels = tuple(unicodedata.normalize("NFC", label) for label in keys.labels)
    if output.columns == len(labels) < output.classes:
        labels = (f"not {labels[0]}", labels[0])
    if len(labels) != output.classes:
        raise ModelError(f"labels: there are {len(labels)}, but the model scores {output.classes} classes")
    return labels, "the contract"
