"""Settles the contract of a model that can only be run, from what it returns for probe images."""

import hashlib
from dataclasses import replace

import numpy as np

from masklight.backends.black_box import BlackBox, check_weights, resolve_labels
from masklight.backends.detectors.settling import settle_detector
from masklight.backends.network import Network
from masklight.backends.probing import (
    NOTHING_DETECTED,
    first_run,
    probe_images,
    repeatable_scores,
    same_to_rounding,
    score_images,
)
from masklight.contract.inputs import InputSpec
from masklight.contract.keys import IF_DETECTOR, Contract, OutputKind
from masklight.contract.scores import OutputSpec, is_distribution
from masklight.core.arrays import Array, Floats, shape_text
from masklight.core.errors import EndpointUnavailable, ModelError

GRAPH_KEYS = ("extra_inputs", "precision", "calibration")


def probed(
    name: str, network: Network, spec: InputSpec, keys: Contract, *, identity: bytes = b"", precision: str = "float32"
) -> BlackBox:
    """`identity` is whatever is known of the weights. Their digest covers that and the probes' scores."""
    if given := [key for key in GRAPH_KEYS if getattr(keys, key)]:
        raise ModelError(f"{given[0]}: this key applies to ONNX files only")
    singly = replace(network, one_at_a_time=True, fixed_batch=spec.fixed_batch, asked_batch_size=keys.batch_size)
    size, _ = first_run(network.workers, spec, singly.named_outputs if keys.detector else singly.run)
    if detector := settle_detector(keys, spec, size, singly.named_outputs, network.workers):
        keys, spec, singly = detector.decoder.keys, detector.decoder.spec, replace(singly, decoder=detector.decoder)
    probes = probe_images(spec, size)
    # A GPU may round its products to ten bits, and differently for each batch size.
    coarse = network.place != "cpu" or precision.endswith("float16")
    expected = repeatable_scores(singly, spec, probes, float16=coarse)
    weights_digest = hashlib.sha256(identity + expected.tobytes()).hexdigest()
    check_weights(keys, name, weights_digest)
    output, output_reason = (detector.output, "the contract") if detector else _resolve_output(keys, expected)
    labels, labels_reason = resolve_labels(keys, output)
    network, batch_reason = _settle_batching(singly, spec, probes, expected, coarse=coarse)
    return BlackBox(
        name=name,
        weights_digest=weights_digest,
        keys=keys,
        input=spec,
        output=output,
        labels=labels,
        network=network,
        probe_size=size,
        reasons={"labels": labels_reason, "output": output_reason, "batch": batch_reason}
        | (detector.reasons if detector else {}),
        precision=precision,
    )


def score_rows(outputs: Array, batch: Array, layout: str) -> Floats:
    """[images, classes], from what a model returned for a batch, or for one image if the layout has no batch axis."""
    outputs, images = (outputs, len(batch)) if "n" in layout else (outputs.squeeze()[None], 1)
    if outputs.dtype.kind != "f":
        raise ModelError(f"the model returned {outputs.dtype.name}, where scores are floats; return each class's score")
    if outputs.shape[:1] != (images,) or not outputs.size or sum(side > 1 for side in outputs.shape[1:]) > 1:
        raise ModelError(
            f"the model returned the shape {shape_text(outputs.shape)} for a batch of {images}; "
            f"it must return one row of scores for each image, [{images}, classes]; {IF_DETECTOR}"
        )
    return outputs.reshape(images, -1)


def _resolve_output(keys: Contract, probes: Floats) -> tuple[OutputSpec, str]:
    rows = probes[~np.isnan(probes).any(axis=1)].astype(np.float64)
    if not len(rows):
        raise ModelError("the model gave NaN scores for every probe image")
    kind, reason = (keys.output, "the contract") if keys.output else _infer_kind(rows)
    if kind.endswith("logits") and is_distribution(rows):
        raise ModelError(f'output: the scores add up to 1, so they aren\'t {kind}; say "probabilities"')
    spec = OutputSpec(keys.output_name or "", kind, rows.shape[1], exclusive=False)
    probabilities = spec.probabilities(rows[np.isfinite(rows).all(axis=1)])
    exclusive = spec.columns == 1 or (kind != "multilabel-logits" and is_distribution(probabilities))
    return replace(spec, exclusive=exclusive), reason


def _infer_kind(rows: Floats) -> tuple[OutputKind, str]:
    if is_distribution(rows):
        return "probabilities", "the scores of probe images add up to 1"
    if rows.max() <= 0 and is_distribution(np.exp(rows)):
        return "log-probabilities", "the exponentials of probe images' scores add up to 1"
    if rows.min() >= 0 and rows.max() <= 1:
        return "probabilities", "the scores of probe images stay in 0..1"
    return "logits", "the scores of probe images aren't probabilities or their logarithms"


def _settle_batching(
    singly: Network, spec: InputSpec, probes: Floats, expected: Floats, *, coarse: bool
) -> tuple[Network, str]:
    if singly.asked_batch_size == 1 or singly.fixed_batch == 1 or not spec.layout.startswith("n"):
        return singly, "one image at a time, as the model or its contract says"
    if singly.decoder and not expected.any():
        return singly, NOTHING_DETECTED
    batched = replace(singly, one_at_a_time=False)
    try:
        scores = score_images(batched, spec, probes)
    except EndpointUnavailable:
        raise
    except ModelError as failure:
        raise ModelError(f"{failure}; if it takes one image at a time, set batch_size = 1") from failure
    if not same_to_rounding(scores, expected, float16=coarse):
        return singly, "one image at a time: in a batch, probe images score differently"
    return batched, f"always {spec.fixed_batch}, as the model demands" if spec.fixed_batch else "any size"
