"""Which output holds the class scores, and what kind of scores they are."""

from dataclasses import replace
from math import prod

import numpy as np
import onnx
from onnx import numpy_helper

from masklight.backends.onnx.graph import RESHAPING, last_operation, producers, tensor_info
from masklight.contract.keys import IF_DETECTOR, Contract, OutputKind
from masklight.contract.scores import ROUNDING, OutputSpec, is_distribution, within_unit
from masklight.core.arrays import Array, Floats
from masklight.core.errors import ModelError
from masklight.devices.graphs import constants, dims_of

# Names for what several operators compute together.
COMPLEMENT, NORMALISATION, SPELLED_SIGMOID = "1 - Sigmoid", "a division by the sum", "a ratio such as 1 / (1 + Exp)"
ACTIVATIONS: dict[str, OutputKind] = {
    "Softmax": "probabilities",
    "Sigmoid": "probabilities",
    COMPLEMENT: "probabilities",
    "LogSoftmax": "log-probabilities",
}
SELECTING = RESHAPING | {"Gather", "Slice", "Split", "Transpose"}
JOINING = SELECTING | {"Concat", "Mean", "ReduceMean", "Max", "ReduceMax", "Min", "ReduceMin"}
ARITHMETIC = frozenset(["Add", "Sum", "Mul", "Div", "ReduceSum"])
SUMS = frozenset(["ReduceSum", "ReduceL1"])
TOTALLING = RESHAPING | SUMS | {"Add", "Sum", "Expand", "Clip", "Max"}  # with guards against 0
BOUNDING = frozenset(["Clip", "HardSigmoid", "Reciprocal", NORMALISATION, SPELLED_SIGMOID])
LINEAR = frozenset(["Gemm", "MatMul", "Add", "Conv"])


def choose_output(graph: onnx.GraphProto, keys: Contract, probes: dict[str, Array], images: int) -> str:
    """Pick among the graph's outputs, given what each returned for a run on that many images."""
    found = ", ".join(str(tensor_info(value)) for value in graph.output)
    tables = {name: values.reshape(images, -1) for name, values in probes.items() if _is_table(values, images)}
    if keys.output_name:
        if keys.output_name not in tables:
            raise ModelError(f"output_name: {keys.output_name!r} isn't a row of scores for each image; found {found}")
        return keys.output_name
    has_boxes = any(np.ndim(values) == 3 and values.shape[1] > 1 and values.shape[2] == 4 for values in probes.values())
    if has_boxes or not tables:
        raise ModelError(
            f"not an image classifier: its outputs are {found}, not one score for each class; {IF_DETECTOR}"
        )

    made_by = {name: last_operation(graph, name) for name in tables}
    activated = {node.input[0] for node in made_by.values() if node is not None and node.op_type in ACTIVATIONS}
    clues = (
        lambda name: keys.labels is not None and len(keys.labels) == max(2, tables[name].shape[1]),
        lambda name: name in activated,  # logits, returned beside their softmax
        lambda name: is_distribution(tables[name]),
        lambda name: "logit" in name.lower() or "prob" in name.lower(),
    )
    names = list(tables)
    for clue in clues:
        names = list(filter(clue, names)) or names
    if len(names) > 1:
        raise ModelError(f"output_name: say which output holds the class scores; found {found}")
    return names[0]


class _Heads:
    """Finds the last operators behind a tensor."""

    def __init__(self, graph: onnx.GraphProto, folder: str) -> None:
        self._made_by, self._fixed, self._folder = producers(graph), constants(graph), folder

    def operators(self, name: str, passing: frozenset[str]) -> set[str]:
        return set(self.tensors(name, passing).values())

    def tensors(self, name: str, passing: frozenset[str]) -> dict[str, str]:
        """The tensors behind this one, past the operators in `passing`, each with the operator that makes it."""
        names, visited, heads = [name], set(self._fixed), {}
        while names:
            if (name := names.pop()) in visited:
                continue
            visited.add(name)
            node = self._made_by.get(name)
            operator = self._operator(node) if node else "the input"
            if node is None or operator not in passing:
                heads[name] = operator
            else:
                names += node.input if operator in ARITHMETIC | {"Concat", "Mean", "Max", "Min"} else node.input[:1]
        return heads

    def _operator(self, node: onnx.NodeProto) -> str:
        if node.op_type == "Sub" and node.input[0] in self._fixed:
            from_one = (numpy_helper.to_array(self._fixed[node.input[0]], self._folder) == 1).all()
            if from_one and self.operators(node.input[1], SELECTING) == {"Sigmoid"}:
                return COMPLEMENT
        if node.op_type == "Div" and (below := self.tensors(node.input[1], TOTALLING)):
            above = self.tensors(node.input[0], RESHAPING)
            if above and above.keys() <= below.keys() and self.operators(node.input[1], TOTALLING - SUMS) <= SUMS:
                return NORMALISATION
            if (above and above.keys() <= below.keys()) or set((above | below).values()) == {"Exp"}:
                return SPELLED_SIGMOID
        return node.op_type.removeprefix("QLinear")


def resolve_output(
    model: onnx.ModelProto, name: str, keys: Contract, probes: Array, folder: str
) -> tuple[OutputSpec, str]:
    """What the output holds, given its rows for some probe images, and how that was decided."""
    graph, finder = model.graph, _Heads(model.graph, folder)
    heads = finder.operators(name, JOINING)
    rows = probes[~np.isnan(probes).any(axis=1)].astype(np.float64)
    if not len(rows):
        raise ModelError("the model gave NaN scores for every probe image")
    step = _quantisation_step(graph, name, folder)
    if not keys.output:
        kind, reason = _infer_kind(finder, name, rows)
    elif keys.output.endswith("logits") and {ACTIVATIONS.get(head) for head in heads} == {"probabilities"}:
        raise ModelError(
            f'output: {keys.output!r} would apply the graph\'s final {min(heads)} twice; say "probabilities"'
        )
    else:
        kind, reason = keys.output, "the contract"
    spec = OutputSpec(name, kind, rows.shape[1], exclusive=False, step=step)
    probabilities = spec.probabilities(rows[np.isfinite(rows).all(axis=1)])
    independent = kind == "multilabel-logits" or ("Sigmoid" in heads and COMPLEMENT not in heads)
    if spec.columns == 1 or (not independent and is_distribution(probabilities, step)):
        return replace(spec, exclusive=True), reason
    if kind.endswith("logits") or heads == {"Sigmoid"}:
        return spec, reason
    return replace(spec, heads=_heads_of_columns(model, finder, name, probabilities, step)), reason


def _infer_kind(finder: _Heads, name: str, rows: Floats) -> tuple[OutputKind, str]:
    heads, blended_heads = finder.operators(name, JOINING), finder.operators(name, JOINING | ARITHMETIC)
    kinds = {ACTIVATIONS.get(head) for head in heads}
    if len(kinds) > 1:
        if is_distribution(rows):
            return "probabilities", "the scores of probe images add up to 1"
        raise ModelError(
            f"output: it joins the results of {' and '.join(sorted(heads))}, which are scores of different kinds; "
            "export one head as an output of its own, or set this key"
        )
    if heads == {"LogSoftmax"} != finder.operators(name, SELECTING | {"Concat"}):
        # Their exponentials add up to 1 only where the heads agree, and there a softmax changes nothing.
        return "logits", "the graph pools several log-probabilities"
    if kind := next(iter(kinds), None):
        return kind, f"the graph ends in {' and '.join(sorted(heads))}"
    if is_distribution(rows):
        return "probabilities", "the scores of probe images add up to 1"
    if rows.max() <= 0 and is_distribution(np.exp(rows)):
        return "log-probabilities", "the exponentials of probe images' scores add up to 1"
    if {ACTIVATIONS.get(head) for head in blended_heads} == {"probabilities"}:
        if not within_unit(rows):
            raise ModelError(
                "output: it blends probabilities into scores beyond 0..1; export their mean, or set this key"
            )
        return "probabilities", "the graph blends several heads' probabilities"
    total = round(rows[0].sum())
    fixed_total = total > 1 and np.abs(rows.sum(axis=1) - total).max() < 1e-3
    bounded = heads <= BOUNDING or blended_heads <= BOUNDING or fixed_total
    if within_unit(rows) and (bounded or (rows.shape[1] == 1 and LINEAR.isdisjoint(heads | blended_heads))):
        return "probabilities", "the scores of probe images stay in 0..1"
    return "logits", "the scores of probe images aren't probabilities or their logarithms"


def _heads_of_columns(model: onnx.ModelProto, finder: _Heads, name: str, rows: Floats, step: float) -> tuple[int, ...]:
    """For each column, the first column that comes from the same softmax. Any other column is its own head."""
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    sides = {value.name: dims_of(value)[1:] for value in (*inferred.value_info, *inferred.output)}
    parts = _concatenated(model.graph, name)
    widths = [prod(side or 0 for side in sides.get(part) or [0]) for part in parts]
    if widths.count(0) == 1:
        widths[widths.index(0)] = rows.shape[1] - sum(widths)
    heads = np.arange(rows.shape[1])
    if sum(widths) != len(heads) or not len(rows):
        return ()
    for part, columns in zip(parts, np.split(heads, np.cumsum(widths)[:-1]), strict=True):
        sources = finder.tensors(part, SELECTING | ARITHMETIC | {"Mean"})
        if not sources or not set(sources.values()) <= {"Softmax", "LogSoftmax", NORMALISATION}:
            continue
        totals = rows[:, columns].sum(axis=1)
        if all(sum((side or 1) > 1 for side in sides.get(source, ())) <= 1 for source in sources):
            if totals.max() <= 1 + _tolerance(len(columns), step):
                heads[columns] = columns[0]
        else:  # one softmax over [images, heads, classes]
            blocks = np.array_split(columns, max(1, round(totals[0])))
            if all(is_distribution(rows[:, block], step) for block in blocks):
                for block in blocks:
                    heads[block] = block[0]
    return tuple(heads.tolist())


def _concatenated(graph: onnx.GraphProto, name: str) -> list[str]:
    node = last_operation(graph, name)
    if node is None or node.op_type != "Concat":
        return [name]
    return [part for each in node.input for part in _concatenated(graph, each)]


def _quantisation_step(graph: onnx.GraphProto, name: str, folder: str) -> float:
    node, fixed = producers(graph).get(name), constants(graph)
    if node is None or node.op_type != "DequantizeLinear" or node.input[1] not in fixed:
        return 0
    return float(numpy_helper.to_array(fixed[node.input[1]], folder).max())


def _is_table(values: object, images: int) -> bool:
    if not isinstance(values, np.ndarray) or values.dtype.kind != "f" or not values.size:
        return False
    per_image = values.shape if images == 1 else values.shape[1:] if values.shape[:1] == (images,) else (2, 2)
    return sum(side > 1 for side in per_image) <= 1


def _tolerance(columns: int, step: float) -> float:
    """Of a sum of probabilities. Quantised to `step`, each may be off by half of that."""
    return max(ROUNDING, min(0.9, step * columns / 2))
