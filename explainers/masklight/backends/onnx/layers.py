"""Where a graph can be cut: its feature layers, the pooling that follows one, and its logits."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import onnx

from masklight.backends.black_box import BlackBox
from masklight.backends.onnx.black_box import OnnxBlackBox
from masklight.backends.onnx.graph import RESHAPING, last_operation
from masklight.backends.onnx.outputs import ACTIVATIONS
from masklight.core.arrays import Dims
from masklight.core.errors import InvalidInput

POOLS = frozenset(["MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceMax"])
REARRANGING = RESHAPING | {"Transpose", "Pad"}
LINEAR = REARRANGING | {"Gemm", "MatMul", "Add", "Conv", "BatchNormalization"}
MOST_DENSE_LAYERS = 6
SHAPE_ARITHMETIC = frozenset(["Shape", "Gather", "Concat", "Slice"])


@dataclass(frozen=True)
class Cut:
    layer: str  # the feature maps
    pool: str | None  # "max" or "average", if the head begins with such a pool
    head_input: str  # that pool's output, or else the layer
    logits: str
    linear_after_average: bool
    before_tokens: bool  # the head holds attention, or a mixer's blocks


_cuts: WeakKeyDictionary[OnnxBlackBox, dict[str, Cut] | str] = WeakKeyDictionary()


def with_graph(black_box: BlackBox) -> OnnxBlackBox:
    if not isinstance(black_box, OnnxBlackBox):
        raise InvalidInput("method: white-box methods need an ONNX file; use a black-box method, or export the model")
    if black_box.detects or black_box.input.letterbox:
        raise InvalidInput("method: white-box methods take no detector and no letterbox; use a black-box method")
    return black_box


def feature_layers(black_box: OnnxBlackBox) -> dict[str, Cut]:
    """Every layer that the graph can be cut at, in order, by the name of its tensor."""
    if black_box not in _cuts:
        try:
            _cuts[black_box] = _find_cuts(black_box)
        except InvalidInput as reason:
            _cuts[black_box] = str(reason)
    cuts = _cuts[black_box]
    if isinstance(cuts, str):
        raise InvalidInput(f"method: white-box methods can't open this model: {cuts}; use a black-box method")
    return cuts


def find_cut(black_box: BlackBox, layer: str | None = None) -> Cut:
    """The cut at a tensor or node of that name, or else at the end of the last convolutional block."""
    black_box = with_graph(black_box)
    cuts = feature_layers(black_box)
    nodes = [node for node in black_box.model.graph.node if node.output[0] in cuts]
    if layer is None:
        last = cuts[[node for node in nodes if node.op_type not in POOLS | REARRANGING][-1].output[0]]
        if last.before_tokens:
            raise InvalidInput(
                f"method: the last feature maps, {last.layer!r}, come before the model's transformer blocks, so a CAM "
                "would show little of its decision; use a black-box method, or name the layer to take it all the same"
            )
        return last
    for node in nodes:
        if layer in (node.output[0], node.name):
            return cuts[node.output[0]]
    raise InvalidInput(
        f"layer: the graph can't be cut at {layer!r:.80}; the last choices are {', '.join(list(cuts)[-8:])}"
    )


def _find_cuts(black_box: OnnxBlackBox) -> dict[str, Cut]:
    if black_box.precision == "int8":
        raise InvalidInput("it is quantised, so small changes to its features vanish in rounding")
    logits = logits_of(black_box)
    nodes = _between(black_box.model.graph, black_box.input.name, logits)
    shapes = black_box.footprint.shapes(black_box.probe_size, black_box.input.fixed_batch or 1)
    bottlenecks = _bottlenecks(nodes)

    cuts = {}
    convolved: set[str] = set()  # tensors in a convolution's layout: batch, channels, rows, columns
    for position, node in enumerate(nodes):
        name = node.output[0]
        dims = shapes.get(name, ())
        follows = node.op_type not in ("Transpose", "Reshape") and not convolved.isdisjoint(node.input)
        if len(dims) == 4 and (node.op_type == "Conv" or follows):
            convolved.add(name)
        if name in convolved and name in bottlenecks and dims[2:] != (1, 1):
            head = nodes[position + 1 :]
            pool = _pool_kind(head[0], dims, shapes) if head[0].output[0] in bottlenecks | {logits} else None
            rest = {later.op_type for later in head[1:]}
            linear = pool == "average" and rest <= LINEAR | SHAPE_ARITHMETIC
            cuts[name] = Cut(name, pool, head[0].output[0] if pool else name, logits, linear, _mixes_tokens(head))
    if not any(node.output[0] in cuts and node.op_type not in POOLS | REARRANGING for node in nodes):
        raise InvalidInput("it has no convolutional layer that all of its paths pass through")
    return cuts


def _mixes_tokens(head: list[onnx.NodeProto]) -> bool:
    """A convolutional network's head has no softmax before its logits, and only a few dense layers."""
    attends = any(node.op_type == "Softmax" or "Attention" in node.op_type for node in head)
    return attends or sum(node.op_type in ("MatMul", "Gemm", "Einsum") for node in head) > MOST_DENSE_LAYERS


def logits_of(black_box: OnnxBlackBox) -> str:
    """Slopes are taken before the softmax, where they don't saturate."""
    node = last_operation(black_box.model.graph, black_box.output.name)
    if node is not None and node.op_type in ACTIVATIONS:
        return str(node.input[0])
    if not black_box.output.kind.endswith("logits"):
        raise InvalidInput("its graph doesn't end in logits, or in a softmax or sigmoid of them")
    return black_box.output.name


def _between(graph: onnx.GraphProto, start: str, end: str) -> list[onnx.NodeProto]:
    """The nodes on a path from one tensor to the other, in order."""
    reached, needed = {start}, {end}
    downstream = []
    for node in graph.node:
        if not reached.isdisjoint(node.input):
            reached.update(node.output)
            downstream.append(node)
    upstream = []
    for node in reversed(downstream):
        if not needed.isdisjoint(node.output):
            needed.update(node.input)
            upstream.append(node)
    return upstream[::-1]


def _bottlenecks(nodes: list[onnx.NodeProto]) -> set[str]:
    """The tensors that every path passes through."""
    made = {name for node in nodes for name in node.output} | set(nodes[0].input[:1] if nodes else ())
    bottlenecks: set[str] = set()
    needed: set[str] = set()
    for node in reversed(nodes):
        if needed == {node.output[0]}:
            bottlenecks |= needed
        needed = (needed - set(node.output)) | (set(node.input) & made)
    return bottlenecks


def _pool_kind(node: onnx.NodeProto, dims: Dims, shapes: dict[str, Dims]) -> str | None:
    if node.op_type == "MaxPool":
        return "max"
    pooled = shapes.get(node.output[0], ())[1:]
    averages = node.op_type in ("GlobalAveragePool", "AveragePool", "ReduceMean")
    return "average" if averages and pooled in ((dims[1],), (dims[1], 1, 1)) else None
