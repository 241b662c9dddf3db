"""Loads a `.toml` that names an endpoint, and notices when the model behind it changes."""

import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from masklight.backends.black_box import BlackBox
from masklight.backends.detectors.layouts import Outputs
from masklight.backends.network import Network
from masklight.backends.opaque import probed, score_rows
from masklight.backends.probing import probe_images, same_to_rounding
from masklight.backends.remote.endpoint import Endpoint
from masklight.backends.remote.protocol import DEFAULT_CONCURRENCY, Metadata
from masklight.contract.inputs import InputSpec, TensorInfo, resolve_input
from masklight.contract.keys import Contract, read_keys, read_text
from masklight.core.arrays import Array, Floats
from masklight.core.errors import DigestMismatch, EndpointUnavailable, ModelError
from masklight.core.workers import Workers
from masklight.devices.device import open_device

BATCH_BYTES = 3_500_000  # under the 4 MiB that gRPC servers take by default
MOST_IMAGES = 256
CHECK_EVERY = 1  # seconds


@dataclass
class Seen:
    """What tells the model that was loaded from any other: its version, and its scores for one probe image."""

    version: str | None = None
    probe: tuple[Array, Floats] | None = None
    checked: float = 0
    changed: bool = False


@dataclass(frozen=True, kw_only=True)
class RemoteNetwork(Network):
    """Each worker has one batch in flight."""

    endpoint: Endpoint
    input: InputSpec
    output_name: str | None
    most_images: int | None
    seen: Seen = field(default_factory=Seen)

    def run(self, batch: Array) -> Array:
        outputs = self.named_outputs(batch)
        if self.decoder:
            return self.decoder.tables(outputs, batch.shape)
        return score_rows(self._scores(outputs), batch, self.input.layout)

    def named_outputs(self, batch: Array) -> Outputs:
        answer = self.endpoint.ask(lambda transport: transport.infer(self.input.name, batch, self.output_name))
        if self.seen.version not in (None, answer.version):
            self.seen.changed = True
            raise DigestMismatch(f"the endpoint went from version {self.seen.version!r} to {answer.version!r}")
        self.seen.version = answer.version
        return answer.outputs

    def has_changed(self) -> bool:
        seen = self.seen
        if seen.probe and not seen.changed and time.monotonic() > seen.checked + CHECK_EVERY:
            batch, expected = seen.probe
            try:
                seen.changed = not same_to_rounding(self.run(batch), expected, float16=True)
            except EndpointUnavailable:
                raise
            except DigestMismatch, ModelError:
                seen.changed = True
            seen.checked = time.monotonic()
        return seen.changed

    @property
    def place(self) -> str:
        return "remote"

    def usual_batch_size(self, values_an_image: int) -> int:
        return min(MOST_IMAGES, BATCH_BYTES // (values_an_image * self.input.dtype.itemsize))

    def batch_size(self, values_an_image: int, bytes_an_image: int) -> int:
        return min(super().batch_size(values_an_image, bytes_an_image), self.most_images or 2**31)

    def _scores(self, outputs: Outputs) -> Array:
        floats = {name: values for name, values in outputs.items() if values.dtype.kind == "f"}
        if self.output_name in floats or len(floats) == 1:
            return floats[self.output_name] if self.output_name in floats else next(iter(floats.values()))
        found = ", ".join(floats) or "no output of floats"
        raise ModelError(f"output_name: say which output holds the class scores; the endpoint gave {found}")


def accepts(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".toml"


def names_endpoint(contract: Path) -> bool:
    """Even in a file that isn't valid TOML, so that its load is tried and says why it fails."""
    try:
        return bool(re.search(r"""(?m)^\s*["']?endpoint\b""", read_text(contract)))
    except ModelError:
        return False


def load(source: str | os.PathLike[str], keywords: Mapping[str, Any], device: str) -> BlackBox:
    path = Path(source)
    keys, files = read_keys(path, keywords)
    if not keys.endpoint:
        problem = "names no endpoint" if path.exists() else "doesn't exist"
        raise ModelError(f"{path.name} {problem}; load an .onnx file, or a contract with an endpoint")
    endpoint = Endpoint(keys)
    metadata = endpoint.ask(lambda transport: transport.metadata())
    keys, spec = _image_input(metadata, keys)
    network = RemoteNetwork(
        device=open_device("cpu"),
        workers=Workers(keys.concurrency or DEFAULT_CONCURRENCY),
        endpoint=endpoint,
        input=spec,
        output_name=keys.output_name,
        most_images=metadata.most_images,
    )
    precision = spec.dtype.name if spec.dtype.kind == "f" else "float32"
    black_box = probed(path.stem, network, spec, keys, precision=precision)
    batch = spec.arrange(probe_images(black_box.input, black_box.probe_size)[[0] * (spec.fixed_batch or 1)])
    network.seen.probe, network.seen.checked = (batch, black_box.network.run(batch)), time.monotonic()
    return replace(black_box, files=tuple(files))


def _image_input(metadata: Metadata, keys: Contract) -> tuple[Contract, InputSpec]:
    if len(metadata.inputs) > 1:
        raise ModelError(f"a model takes one image, but this one has {', '.join(map(str, metadata.inputs))}")
    (tensor,) = metadata.inputs or [TensorInfo("input", "float32", ())]
    if not tensor.dims:  # MLServer says only what the model's settings say
        keys = keys.model_copy(update={"layout": keys.layout or "nchw"})
    return keys, resolve_input(tensor, keys, [output.dims for output in metadata.outputs])
