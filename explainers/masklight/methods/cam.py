"""Class activation maps: weighted sums of a layer's feature maps, which differ only in their weights."""

from collections.abc import Callable
from math import prod
from typing import Self

import numpy as np
import scipy

from masklight.backends.black_box import BlackBox
from masklight.backends.onnx.layers import Cut, find_cut, with_graph
from masklight.core.arrays import Floats
from masklight.core.errors import InvalidInput
from masklight.estimators.estimate import Estimate
from masklight.methods.base import Maps, MaskingOptions, Options
from masklight.methods.features import Features
from masklight.perturbations.separable import SeparableMasks, bilinear_basis
from masklight.running.inputs import Inputs
from masklight.running.runner import Runner
from masklight.running.subject import Subject


class CamOptions(Options):
    layer: str | None = None

    def resolved(self, inputs: Inputs) -> Self:
        return self.model_copy(update={"layer": find_cut(inputs.black_box, self.layer).layer})

    def working_bytes(self, inputs: Inputs) -> int:
        layer = with_graph(inputs.black_box).footprint.shapes(inputs.size).get(self.layer or "", ())
        features = prod(side or 1 for side in layer[1:]) * (inputs.black_box.network.fixed_batch or 1)
        return super().working_bytes(inputs) + features * (32 + 40 * inputs.target_count)


class ScoreCamOptions(CamOptions, MaskingOptions):
    pass


def pooled_cut(black_box: BlackBox, layer: str | None = None) -> Cut:
    cut = find_cut(black_box, layer)
    if not cut.linear_after_average:
        raise InvalidInput(
            f"method: cam needs global average pooling and one linear layer after {cut.layer!r}, "
            "which this model lacks; use grad-cam"
        )
    return cut


def _weighted(features: Features, weights: Floats, rectify: Callable[[Floats], Floats] = np.positive) -> Maps:
    """`weights` is [channels, targets]."""
    maps = rectify(np.tensordot(weights.T, features.activations, 1))
    rows, columns = (bilinear_basis(cells, side) for cells, side in zip(maps.shape[1:], features.size, strict=True))
    return Maps([Estimate(values) for values in rows @ maps @ columns.T])


def _relu(values: Floats) -> Floats:
    return np.maximum(values, 0)


def cam(subject: Subject, options: CamOptions, runner: Runner) -> Maps:
    """Zhou et al., 2016: the linear layer's weights, which are the logit's slopes along whole channels."""
    features = Features(subject, runner, pooled_cut(subject.black_box, options.layer))
    return _weighted(features, features.gradient_sums())


def grad_cam(subject: Subject, options: CamOptions, runner: Runner) -> Maps:
    """Selvaraju et al., 2017: each channel's mean gradient."""
    features = Features(subject, runner, find_cut(subject.black_box, options.layer))
    return _weighted(features, features.gradient_sums() / features.activations[0].size, _relu)


def xgrad_cam(subject: Subject, options: CamOptions, runner: Runner) -> Maps:
    """Fu et al., 2020: each channel's gradient, averaged with its activations as weights."""
    features = Features(subject, runner, find_cut(subject.black_box, options.layer))
    totals = features.activations.sum(axis=(1, 2))[:, None]
    return _weighted(features, features.activation_gradient_sums() / np.where(totals != 0, totals, 1), _relu)


def grad_cam_plus_plus(subject: Subject, options: CamOptions, runner: Runner) -> Maps:
    """Chattopadhay et al., 2018, in its closed form for the exponential of a logit."""
    features = Features(subject, runner, find_cut(subject.black_box, options.layer))
    positive = _relu(features.gradients())
    totals = features.activations.sum(axis=(1, 2)).reshape(-1, 1, 1, 1)
    denominator = 2 + totals * positive  # α = g² / (2g² + ΣA·g³), with g² cancelled
    return _weighted(features, (positive / np.where(denominator != 0, denominator, 1)).sum(axis=(1, 2)), _relu)


def score_cam(subject: Subject, options: ScoreCamOptions, runner: Runner) -> Maps:
    """Wang et al., 2020: a softmax over the logits of the image seen through each feature map."""
    features = Features(subject, runner, find_cut(subject.black_box, options.layer))
    activations = features.activations
    subject.limits.check("masks", len(activations), "layer (one mask for each channel)")
    lowest = activations.min(axis=(1, 2), keepdims=True)
    spans = np.ptp(activations, axis=(1, 2), keepdims=True)
    masks = SeparableMasks(
        (activations - lowest) / np.where(spans > 0, spans, 1),
        np.zeros((len(activations), 2), np.int64),
        bilinear_basis(activations.shape[1], subject.size[0], align_corners=True),
        bilinear_basis(activations.shape[2], subject.size[1], align_corners=True),
        subject.size,
    )
    logits = features.masked_logits(masks, subject.fills.one(options.fill, options))
    return _weighted(features, scipy.special.softmax(logits, axis=0), _relu)
