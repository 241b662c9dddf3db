"""The gradient at the image, as it is or with another rule at each ReLU."""

from collections.abc import Sequence
from typing import Any

import torch

from masklight.core.arrays import Floats
from masklight.core.errors import InvalidInput
from masklight.methods.autograd.nodes import LINEAR, RECTIFIERS, ROUTING, check_covered, kind_of, nodes_between
from masklight.methods.autograd.passes import Passes, finite, logit_of
from masklight.objectives.base import Objective

# From the gradient below a ReLU, which is zero where its input was negative, and the one above it.
RULES: dict[str, Any] = {
    "deconvolution": lambda below, above: (above[0].clamp(min=0), *below[1:]),
    "guided-backprop": lambda below, above: (below[0].clamp(min=0), *below[1:]),
}


def gradients(passes: Passes, targets: Sequence[Objective], rule: str | None) -> list[Floats]:
    """[channels, height, width] for each target."""
    image = passes.image.clone().requires_grad_()
    logits = passes.logits(image)
    nodes = nodes_between(image, logits)
    if rule:
        check_covered(nodes, RECTIFIERS | ROUTING | LINEAR, rule)
        if not (rectifiers := [node for node in nodes if kind_of(node) in RECTIFIERS]):
            raise InvalidInput(f"method: {rule} changes what a ReLU passes back, and this model has none; use gradient")
        for node in rectifiers:
            node.register_hook(RULES[rule])
    return [finite(torch.autograd.grad(logit_of(each, logits), image, retain_graph=True)[0]) for each in targets]
