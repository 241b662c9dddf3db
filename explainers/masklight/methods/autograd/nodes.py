"""The nodes of a pass's autograd graph, by the kind of layer that made each.

Rules attach to these rather than to a module's layers. So they also reach a ReLU that is a function, works in place
or is used twice, and they leave the user's module untouched.
"""

import re
from collections.abc import Iterator, Set
from typing import Any

from masklight.core.errors import InvalidInput

RECTIFIERS = frozenset(["Relu", "Threshold", "Hardtanh", "Clamp", "ClampMin"])  # the last three as in ReLU6
# These only pick values or move them.
ROUTING = frozenset(
    [
        *("AccumulateGrad", "AdaptiveMaxPool2D", "Alias", "Amax", "AsStrided", "Cat", "Clone", "ConstantPadNd", "Copy"),
        *(
            "CopySlices",
            "Expand",
            "Flip",
            "Index",
            "IndexSelect",
            "Max",
            "MaxPool2D",
            "MaxPool2DWithIndices",
            "Permute",
        ),
        *("ReflectionPad2D", "Repeat", "ReplicationPad2D", "Reshape", "ReshapeAlias", "Select", "Slice", "Split"),
        *("SplitWithSizes", "Squeeze", "Stack", "T", "ToCopy", "Transpose", "UnsafeView", "Unsqueeze", "View"),
    ]
)
PRODUCTS = frozenset(["Addmm", "Bmm", "Convolution", "Div", "Mm", "Mul"])  # linear while one factor is a weight
LINEAR = PRODUCTS | {
    *(
        "AdaptiveAvgPool2D",
        "Add",
        "AvgPool2D",
        "CudnnBatchNorm",
        "Mean",
        "NativeBatchNorm",
        "NativeBatchNormLegitNoTraining",
    ),
    *("Neg", "Rsub", "Sub", "Sum", "UpsampleBilinear2D", "UpsampleNearest2D"),
}


def kind_of(node: Any) -> str:
    return re.sub(r"Backwards?\d*$", "", node.name().rpartition("::")[2])


def nodes_between(image: Any, logits: Any) -> dict[Any, int]:
    """Each with the number of its inputs that depend on the image."""
    start = image.view_as(image).grad_fn.next_functions[0][0]
    live: dict[Any, int] = {}
    for node in _inputs_first(logits.grad_fn):
        if (count := sum(earlier in live for earlier, _ in node.next_functions)) or node is start:
            live[node] = count
    if not live:
        raise InvalidInput("method: no gradient reaches the image, as the model detaches it; use a black-box method")
    return live


def check_covered(nodes: dict[Any, int], covered: Set[str], rule: str) -> None:
    kinds = {kind_of(node) for node in nodes} - covered
    kinds |= {"a product of activations" for node, live in nodes.items() if live > 1 and kind_of(node) in PRODUCTS}
    if kinds:
        raise InvalidInput(f"method: {rule} has no rule for this model's {', '.join(sorted(kinds))}; use gradient")


def _inputs_first(root: Any) -> Iterator[Any]:
    """Without recursion, which a deep network would exhaust."""
    seen, stack = {None}, [(root, False)]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((earlier, False) for earlier, _ in node.next_functions)]
