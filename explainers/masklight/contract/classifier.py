"""A model whose contract is settled: loaded, probed and ready to score images."""

import hashlib
import json
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import onnx

from masklight.arrays import Size
from masklight.contract import graph as graphs
from masklight.contract.batching import settle_batching
from masklight.contract.declared import with_declared_keys
from masklight.contract.footprint import Footprint
from masklight.contract.inputs import InputSpec, resolve_input
from masklight.contract.keys import Keys, read_keys
from masklight.contract.outputs import choose_output, resolve_output
from masklight.contract.probing import first_run, probe_images, same_to_rounding, score_images
from masklight.contract.scores import OutputSpec
from masklight.errors import MasklightError, ModelError
from masklight.runtime.call import reserving
from masklight.runtime.device import Device
from masklight.runtime.network import Network, runtime_reason

LOAD_COPIES = 5  # of the weights, while they are parsed, serialised and opened
CHANGE_NO_SCORE = ("weights_digest", "batch_size")


@dataclass(frozen=True, eq=False)
class Classifier:
    name: str
    weights_digest: str
    keys: Keys
    input: InputSpec
    output: OutputSpec
    labels: tuple[str, ...]
    network: Network
    model: onnx.ModelProto
    footprint: Footprint
    folder: Path
    files: tuple[Path, ...]  # all that it was read from, or would be if they existed
    probe_size: Size
    reasons: dict[str, str]  # where each key that the contract leaves out came from, and how `batch` was decided
    calibration_digests: tuple[str, ...] = ()  # of the images that set int8's ranges

    @cached_property
    def precision(self) -> str:
        if any("Quantize" in node.op_type or node.op_type.startswith("QLinear") for node in self.model.graph.node):
            return "int8"
        if graphs.has_float16_weights(self.model.graph):
            return "float16"
        return self.input.dtype.name if self.input.dtype.kind == "f" else "float32"

    @property
    def contract(self) -> dict[str, Any]:
        """Every key but `labels` that has a value, as the `.toml` would give it."""
        spec = self.input
        values = self.keys.model_dump(mode="json", exclude={"labels"}, exclude_none=True) | {
            "output": self.output.kind,
            "output_name": self.output.name,
            "layout": spec.layout,
            "size": [spec.height, spec.width] if spec.height and spec.width else None,
            "channels": "bgr" if spec.bgr else {1: "gray", 3: "rgb"}.get(spec.channels),
            "scale": spec.scale,
        }
        return {key: values[key] for key in Keys.model_fields if values.get(key)}

    @cached_property
    def digest(self) -> str:
        """Of all that decides a score or its label: the weights, and the contract as resolved."""
        contract = {key: value for key, value in self.contract.items() if key not in (*CHANGE_NO_SCORE, "calibration")}
        identity = [self.weights_digest, contract, self.labels, self.calibration_digests]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()


def load_classifier(path: Path, device: Device) -> Classifier:
    try:
        with reserving(LOAD_COPIES * graphs.stored_bytes(path)):
            return _load(path, device)
    except MasklightError:
        raise
    except Exception as failure:  # onnx and onnxruntime have many ways to reject a graph, with no common base
        reason = runtime_reason(failure).replace(str(path.absolute().parent), "")
        raise ModelError(f"onnxruntime can't run {path.name}: {reason}") from failure


def _load(path: Path, device: Device) -> Classifier:
    folder = path.absolute().parent
    model, weights_digest, weight_files = graphs.read_graph(path)
    keys, key_files = read_keys(path.with_suffix(".toml"))
    if keys.weights_digest not in (None, weights_digest):
        raise ModelError(
            f"weights_digest: the contract is for other weights; those of {path.name} are {weights_digest}"
        )
    embedded = graphs.embedded_labels(model.graph)
    graphs.fix_inputs(model.graph, keys.extra_inputs)
    graphs.remove_zipmaps(model.graph)
    graphs.dequantise_outputs(model.graph)
    keys, declared = with_declared_keys(model, keys, str(folder))
    spec = resolve_input(model.graph, keys)

    sessions = device.open_sessions(model, folder)
    size, outputs = first_run(device, sessions, spec)
    output_name = choose_output(model.graph, keys, outputs, spec.fixed_batch or 1)
    singly = Network(device, sessions, spec.name, output_name, spec.fixed_batch, True, keys.batch_size)
    probes = probe_images(spec, size)
    expected, again = (score_images(singly, spec, probes) for _ in range(2))
    if not same_to_rounding(again, expected, float16=graphs.has_float16_weights(model.graph)):
        raise ModelError(
            "the model is random: the same image scores differently from run to run, so a map would show that noise; "
            "export it in evaluation mode, without dropout or sampling"
        )
    output, output_reason = resolve_output(model, output_name, keys, expected, str(folder))
    footprint = Footprint(model, spec)
    model, network, batch_reason = settle_batching(model, folder, singly, spec, probes, expected)
    labels, labels_reason = _resolve_labels(keys, embedded, output)

    reasons = {"labels": labels_reason, "output": output_reason, "batch": batch_reason} | declared
    files = (path, *weight_files, *key_files)
    return Classifier(
        path.stem, weights_digest, keys, spec, output, labels, network, model, footprint, folder, files, size, reasons
    )


def _resolve_labels(keys: Keys, embedded: tuple[str, ...] | None, output: OutputSpec) -> tuple[tuple[str, ...], str]:
    if embedded and len(embedded) != output.classes:
        raise ModelError(
            f"the graph names {len(embedded)} classes but gives {output.columns} scores, as a one-against-one SVM "
            "does; export it with probabilities"
        )
    if keys.labels is None:
        return (embedded, "the graph") if embedded else (tuple(map(str, range(output.classes))), "class indices")
    labels = tuple(unicodedata.normalize("NFC", label) for label in keys.labels)
    if output.columns == len(labels) == 1:
        labels = (f"not {labels[0]}", labels[0])
    if len(labels) != output.classes:
        raise ModelError(f"labels: there are {len(labels)}, but the model scores {output.classes} classes")
    return labels, "the contract"
