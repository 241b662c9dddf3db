"""Excitation backprop (Zhang et al., 2016): a neuron shares its winning probability among the inputs that excite it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from masklight.core.arrays import Floats
from masklight.core.errors import InvalidInput
from masklight.methods.autograd.nodes import RECTIFIERS, ROUTING, check_covered, kind_of, nodes_between
from masklight.methods.autograd.passes import Passes, finite, logit_of
from masklight.objectives.base import Objective

RULE = "excitation backprop"
WEIGHTED = ("conv1d", "conv2d", "linear", "matmul", "mm")
ARITHMETIC = ("add", "sub", "mul", "div", "true_divide")
AVERAGES = ("adaptive_avg_pool2d", "avg_pool2d", "mean", "sum")


def winning_probabilities(passes: Passes, targets: Sequence[Objective], *, contrastive: bool) -> list[Floats]:
    """[channels, height, width] for each target."""
    image = passes.image.clone().requires_grad_()
    with _Excitation() as mode:
        logits = passes.logits(image)
    nodes = nodes_between(image, logits)
    check_covered(nodes, RECTIFIERS | ROUTING | {"_Sharing"}, RULE)
    layers = [layer for node, layer in mode.layers.items() if node in nodes]
    if not layers or any(layer.has_signed_input for layer in layers[1:]):
        raise InvalidInput(f"method: {RULE} needs layers of weights with a ReLU between each two; use gradient")
    for node in nodes:
        if kind_of(node) in RECTIFIERS:
            node.register_hook(lambda below, above: (above[0], *below[1:]))  # also where a ReLU6 is saturated

    def from_the_top(target: Objective) -> Floats:
        own = logits.detach().requires_grad_()
        (prior,) = torch.autograd.grad(logit_of(target, own), own)
        side = float(prior.sign()) if len(prior) == 1 else 1  # a binary model's first class has the negated weights
        layers[-1].units = {side: 1, -side: -1} if contrastive else {side: 1}
        return finite(torch.autograd.grad(logits, image, side * prior, retain_graph=True)[0])

    return list(map(from_the_top, targets))


@dataclass
class _Layer:
    """A convolution or a dense layer."""

    apply: Callable[[Any, Any], Any]  # to an input and weights, without the bias
    weights: Any
    output_axis: int  # of the weights
    has_signed_input: bool  # as only the normalised image may be
    units: dict[float, float]  # by the sign of the weights, how much of the probability goes that way

    def share(self, probability: Any, inputs: Any) -> Any:
        shares = []
        for sign, amount in self.units.items():
            sides = [(inputs, (sign * self.weights).clamp(min=0))]
            if self.has_signed_input:  # a negative weight on a negative value excites too
                sides = [(inputs.clamp(min=0), sides[0][1]), (inputs.clamp(max=0), (sign * self.weights).clamp(max=0))]
            values, weights = zip(*sides, strict=True)
            shares += _in_proportion(amount * probability, functools.partial(self._excitation, weights), values)
        return sum(shares)

    def _excitation(self, weights: Sequence[Any], *values: Any) -> Any:
        return functools.reduce(torch.add, map(self.apply, values, weights, strict=True))


def _in_proportion(probability: Any, excitation: Callable[..., Any], inputs: Sequence[Any]) -> list[Any]:
    """The paper's Algorithm 1: forward with what excites, divide, backward, and multiply by the inputs."""
    with torch.enable_grad():
        leaves = [each.detach().requires_grad_() for each in inputs]
        total = excitation(*leaves)
    ratio = torch.where(total > 0, probability / total, 0)
    return [each * slope for each, slope in zip(inputs, torch.autograd.grad(total, leaves, ratio), strict=True)]


class _Sharing(torch.autograd.Function):
    """Computes as `work` does, and passes back what `share` says."""

    @staticmethod
    def forward(context: Any, work: Callable[[], Any], share: Callable[[Any], Sequence[Any]], *inputs: Any) -> Any:
        context.share = share
        return work()

    @staticmethod
    def backward(context: Any, probability: Any) -> tuple[Any, ...]:
        return None, None, *context.share(probability)


class _Excitation(TorchFunctionMode):
    """Puts the rule in the place of each layer's own derivative. Any other layer keeps its own, and is then refused."""

    def __init__(self) -> None:
        super().__init__()
        self.layers: dict[Any, _Layer] = {}  # by their nodes, in order

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        name, keywords = getattr(function, "__name__", ""), keywords or {}
        live = [each for each in arguments[:2] if torch.is_tensor(each) and each.grad_fn is not None]
        if live and name.removesuffix("_") in ARITHMETIC and len(arguments) == 2 and not keywords:
            result = _arithmetic(name.removesuffix("_"), arguments[0], arguments[1], live)
            return arguments[0].copy_(result) if name.endswith("_") else result
        work = functools.partial(function, *arguments, **keywords)
        if len(live) != 1 or live[0] is not arguments[0]:
            return work()
        if name in WEIGHTED and len(arguments) > 1 and (name not in ("matmul", "mm") or arguments[1].ndim == 2):
            return self._weighted(work, function, name, *arguments, **keywords)
        if name in AVERAGES:
            kept = live[0].detach().clamp(min=0)

            def average(values: Any) -> Any:
                return function(values, *arguments[1:], **keywords)

            return _Sharing.apply(work, lambda probability: _in_proportion(probability, average, [kept]), live[0])
        if name == "batch_norm" and len(arguments) == 3:
            return self._normalised(work, live[0], keywords.get("weight"))
        return work()

    def _weighted(
        self, work: Callable[[], Any], function: Any, name: str, inputs: Any, weights: Any, *rest: Any, **keywords: Any
    ) -> Any:
        def apply(values: Any, weights: Any) -> Any:
            without_bias = (None, *rest[1:]) if rest else ()
            return function(
                values, weights, *without_bias, **{key: keywords[key] for key in keywords.keys() - {"bias"}}
            )

        kept = inputs.detach().clone()  # a later layer may change it in place
        layer = _Layer(apply, weights.detach(), int(name in ("matmul", "mm")), bool(kept.min() < 0), {1: 1})
        result = _Sharing.apply(work, lambda probability: [layer.share(probability, kept)], inputs)
        self.layers[result.grad_fn] = layer
        return result

    def _normalised(self, work: Callable[[], Any], inputs: Any, scales: Any) -> Any:
        """As if it were folded into the layer before it, as exporters do. Then only the signs of its scales matter."""
        signs = inputs.new_ones(inputs.shape[1]) if scales is None else scales.detach().sign()
        if layer := self.layers.get(inputs.grad_fn):
            layer.weights = layer.weights * _along(signs, layer.output_axis, layer.weights.ndim)
            signs = signs.abs()
        return _Sharing.apply(work, lambda probability: [probability * _along(signs > 0, 1, inputs.ndim)], inputs)


def _arithmetic(name: str, first: Any, second: Any, live: list[Any]) -> Any:
    """A sum of activations shares as a layer with weights of 1 does. A bias or a positive factor passes all on."""
    work = functools.partial(getattr(torch, name), first, second)
    if name == "add" and len(live) == 2:
        kept = [each.detach().clamp(min=0) for each in live]
        return _Sharing.apply(work, lambda probability: _in_proportion(probability, torch.add, kept), *live)
    other = torch.as_tensor(second if live[0] is first else first)
    keeps_order = name == "add" or ((name == "sub" or bool((other > 0).all())) and (name == "mul" or live[0] is first))
    if len(live) == 1 and keeps_order:
        return _Sharing.apply(work, lambda probability: [probability.sum_to_size(live[0].shape)], *live)
    return work()


def _along(values: Any, axis: int, axes: int) -> Any:
    return values.reshape([-1 if each == axis else 1 for each in range(axes)])
