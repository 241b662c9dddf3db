"""A model whose contract is settled: loaded, probed and ready to score images."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from masklight.arrays import Array, Floats, Size
from masklight.contract import graph as graphs
from masklight.contract.batching import score_images, settle_batching
from masklight.contract.inputs import InputSpec, resolve_input
from masklight.contract.keys import Keys, read_keys
from masklight.contract.outputs import OutputSpec, choose_output, resolve_output
from masklight.errors import MasklightError, ModelError
from masklight.masks.separable import bilinear_basis
from masklight.runtime.device import Device
from masklight.runtime.network import Network, runtime_reason

PROBE_SIDES = (64, 224, 28, 32, 100, 128)  # tried in turn on an input of any size


@dataclass(frozen=True, eq=False)
class Classifier:
    name: str
    digest: str
    keys: Keys
    input: InputSpec
    output: OutputSpec
    labels: tuple[str, ...]
    network: Network
    model: onnx.ModelProto
    folder: Path
    files: tuple[Path, ...]  # all that it was read from, or would be if they existed
    probe_size: Size
    reasons: dict[str, str]  # what was decided about `labels`, `output`, `batch` and `precision`, and from what

    @cached_property
    def precision(self) -> str:
        if any("Quantize" in node.op_type or node.op_type.startswith("QLinear") for node in self.model.graph.node):
            return "int8"
        half = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in self.model.graph.initializer)
        return "float16" if half else self.input.dtype.name if self.input.dtype.kind == "f" else "float32"


def load_classifier(path: Path, device: Device) -> Classifier:
    try:
        return _load(path, device)
    except MasklightError:
        raise
    except Exception as failure:  # onnx and onnxruntime have many ways to reject a graph, with no common base
        reason = runtime_reason(failure).replace(str(path.absolute().parent), "")
        raise ModelError(f"onnxruntime can't run {path.name}: {reason}") from failure


def _load(path: Path, device: Device) -> Classifier:
    folder = path.absolute().parent
    model, digest, weight_files = graphs.read_graph(path)
    keys, key_files = read_keys(path.with_suffix(".toml"))
    embedded = graphs.embedded_labels(model.graph)
    graphs.fix_inputs(model.graph, keys.extra_inputs)
    graphs.remove_zipmaps(model.graph)
    spec = resolve_input(model.graph, keys)

    sessions = device.open_sessions(model, folder)
    size, outputs = _first_run(sessions.own, spec)
    output_name = choose_output(model.graph, keys, outputs, spec.fixed_batch or 1)
    singly = Network(device, sessions, spec.name, output_name, spec.fixed_batch, one_at_a_time=True)
    probes = _probe_images(spec, size)
    expected = score_images(singly, spec, probes)
    output, output_reason = resolve_output(model.graph, output_name, keys, expected)
    model, network, batch_reason = settle_batching(model, folder, singly, spec, probes, expected)
    labels, labels_reason = _resolve_labels(keys, embedded, output)

    reasons = {"labels": labels_reason, "output": output_reason, "batch": batch_reason}
    files = (path, *weight_files, *key_files)
    return Classifier(path.stem, digest, keys, spec, output, labels, network, model, folder, files, size, reasons)


def _first_run(session: ort.InferenceSession, spec: InputSpec) -> tuple[Size, dict[str, Array]]:
    """A size that the graph accepts, and all its outputs for that size."""
    names = [output.name for output in session.get_outputs()]
    for size in dict.fromkeys((spec.height or side, spec.width or side) for side in PROBE_SIDES):
        batch = spec.arrange(np.repeat(_probe_images(spec, size)[:1], spec.fixed_batch or 1, axis=0))
        try:
            return size, dict(zip(names, session.run(names, {spec.name: batch}), strict=True))
        except Exception as failure:
            reason = runtime_reason(failure)
    cure = "" if spec.height and spec.width else "; if it takes one size only, set size = [height, width]"
    raise ModelError(f"the model fails on a probe image{cure}: {reason}")


def _probe_images(spec: InputSpec, size: Size) -> Floats:
    """Five images that differ in brightness and in structure, from blobs to noise."""
    rng = np.random.default_rng(0)
    images = []
    for cells, brightness in ((4, 1), (2, 0.1), (8, 0.5), (16, 1), (64, 1)):
        grid = rng.random((spec.channels, cells, cells), np.float32)
        images.append(
            spec.normalise(brightness * bilinear_basis(cells, size[0]) @ grid @ bilinear_basis(cells, size[1]).T)
        )
    return np.stack(images)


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
