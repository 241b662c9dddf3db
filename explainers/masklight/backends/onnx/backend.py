"""Loads an `.onnx` file: reads its graph, settles its contract, and probes it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from masklight.backends.black_box import check_weights, resolve_labels
from masklight.backends.detectors.layouts import Outputs
from masklight.backends.detectors.recognition import recognise
from masklight.backends.detectors.settling import settle_detector
from masklight.backends.onnx import graph as graphs
from masklight.backends.onnx.batching import settle_batching
from masklight.backends.onnx.black_box import OnnxBlackBox, precision_of
from masklight.backends.onnx.declared import with_declared_keys
from masklight.backends.onnx.footprint import Footprint
from masklight.backends.onnx.network import OnnxNetwork
from masklight.backends.onnx.outputs import choose_output, resolve_output
from masklight.backends.onnx.precision import at_asked_precision
from masklight.backends.probing import first_run, probe_images, repeatable_scores
from masklight.contract.inputs import InputSpec, resolve_input
from masklight.contract.keys import Contract, read_keys, refuse_connection_keys
from masklight.core.arrays import Array, Size
from masklight.core.call import current_call, reserving
from masklight.core.errors import MasklightError, ModelError
from masklight.devices.device import Device, open_device
from masklight.devices.failures import runtime_reason
from masklight.devices.graphs import dims_of, fed_inputs, has_float16_weights

LOAD_COPIES = 5  # of the weights, while they are parsed, serialised and opened


def accepts(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def load(source: str | os.PathLike[str], keywords: Mapping[str, Any], device: str) -> OnnxBlackBox:
    return at_asked_precision(load_graph(Path(source), open_device(device), keywords))


def load_graph(path: Path, device: Device, keywords: Mapping[str, Any] | None = None) -> OnnxBlackBox:
    try:
        with reserving(LOAD_COPIES * graphs.stored_bytes(path)):
            return _load(path, device, keywords or {})
    except MasklightError:
        raise
    except Exception as failure:  # onnx and onnxruntime have many ways to reject a graph, with no common base
        reason = runtime_reason(failure).replace(str(path.absolute().parent), "")
        raise ModelError(f"onnxruntime can't run {path.name}: {reason}") from failure


def _load(path: Path, device: Device, keywords: Mapping[str, Any]) -> OnnxBlackBox:
    folder = path.absolute().parent
    model, weights_digest, weight_files = graphs.read_graph(path)
    keys, key_files = read_keys(path.with_suffix(".toml"), keywords)
    refuse_connection_keys(keys)
    check_weights(keys, path.name, weights_digest)
    embedded = graphs.embedded_labels(model.graph)
    graphs.fix_inputs(model.graph, keys.extra_inputs)
    graphs.remove_zipmaps(model.graph)
    graphs.dequantise_outputs(model.graph)
    keys, declared = with_declared_keys(model, keys, str(folder))
    spec = _image_input(model.graph, keys)

    sessions = device.open_sessions(model, folder)
    names = [output.name for output in sessions.own.get_outputs()]

    def all_outputs(batch: Array) -> dict[str, Array]:
        return dict(zip(names, sessions.own.run(names, {spec.name: batch}, current_call().run_options), strict=True))

    size, outputs = first_run(device.workers, spec, all_outputs)
    if not (keys.detector or keys.output_name) and (layout := _recognised(model.graph, outputs, size)):
        keys, declared = keys.model_copy(update={"detector": layout}), declared | {"detector": "the graph's outputs"}
    detector = settle_detector(keys, spec, size, all_outputs, device.workers)
    if detector:
        keys, spec, declared = detector.decoder.keys, detector.decoder.spec, detector.reasons | declared
    singly = OnnxNetwork(
        device=device,
        workers=device.workers,
        sessions=sessions,
        input_name=spec.name,
        decoder=detector.decoder if detector else None,
        output_name="" if detector else choose_output(model.graph, keys, outputs, spec.fixed_batch or 1),
        fixed_batch=spec.fixed_batch,
        one_at_a_time=True,
        asked_batch_size=keys.batch_size,
    )
    probes = probe_images(spec, size)
    expected = repeatable_scores(singly, spec, probes, float16=has_float16_weights(model.graph))
    output, output_reason = (
        (detector.output, "the contract")
        if detector
        else resolve_output(model, singly.output_name, keys, expected, str(folder))
    )
    footprint = Footprint(model, spec)
    model, network, batch_reason = settle_batching(model, folder, singly, spec, probes, expected)
    labels, labels_reason = resolve_labels(keys, output, embedded)
    return OnnxBlackBox(
        name=path.stem,
        weights_digest=weights_digest,
        keys=keys,
        input=spec,
        output=output,
        labels=labels,
        network=network,
        probe_size=size,
        reasons={"labels": labels_reason, "output": output_reason, "batch": batch_reason} | declared,
        precision=precision_of(model.graph, spec),
        files=(path, *weight_files, *key_files),
        model=model,
        footprint=footprint,
        folder=folder,
    )


def _recognised(graph: onnx.GraphProto, outputs: Outputs, size: Size) -> str | None:
    arrays = {name: values for name, values in outputs.items() if isinstance(values, np.ndarray)}
    return recognise(arrays, size, suppresses=any(node.op_type == "NonMaxSuppression" for node in graph.node))


def _image_input(graph: onnx.GraphProto, keys: Contract) -> InputSpec:
    inputs = [graphs.tensor_info(value) for value in fed_inputs(graph)]
    if len(inputs) != 1:
        raise ModelError(
            f"a model takes one image, but this graph has {', '.join(map(str, inputs)) or 'none'}; "
            "give constant values for all but the image under extra_inputs"
        )
    return resolve_input(inputs[0], keys, [dims_of(output) for output in graph.output])
