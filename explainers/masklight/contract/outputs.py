"""Which output holds the class scores, and what kind of scores they are."""

from dataclasses import replace

import numpy as np
import onnx
from onnx import numpy_helper

from masklight.arrays import Array, Floats
from masklight.contract.graph import RESHAPING, constants, describe, last_operation, producers
from masklight.contract.keys import Keys, OutputKind
from masklight.contract.scores import ROUNDING, OutputSpec, within_unit
from masklight.errors import ModelError

ACTIVATIONS: dict[str, OutputKind] = {
    "Softmax": "probabilities",
    "Sigmoid": "probabilities",
    "LogSoftmax": "log-probabilities",
}
JOINING = RESHAPING | {"Concat", "Gather", "Slice", "Split", "Transpose", "Mean", "ReduceMean", "Max", "ReduceMax"}
ARITHMETIC = frozenset(["Add", "Sum", "Mul", "Div", "ReduceSum"])
BOUNDING = frozenset(["Clip", "HardSigmoid", "Div", "Reciprocal"])  # the last two end a sigmoid that is spelled out
LINEAR = frozenset(["Gemm", "MatMul", "Add", "Conv"])


def choose_output(graph: onnx.GraphProto, keys: Keys, probes: dict[str, Array], images: int) -> str:
    """Pick among the graph's outputs, given what each returned for a run on that many images."""
    found = ", ".join(map(describe, graph.output))
    tables = {name: values.reshape(images, -1) for name, values in probes.items() if _is_table(values, images)}
    if keys.output_name:
        if keys.output_name not in tables:
            raise ModelError(f"output_name: {keys.output_name!r} isn't a row of scores for each image; found {found}")
        return keys.output_name
    has_boxes = any(np.ndim(values) == 3 and values.shape[1] > 1 and values.shape[2] == 4 for values in probes.values())
    if has_boxes or not tables:
        looks_like = ", as a detector's are" if has_boxes else ""
        raise ModelError(f"not an image classifier: its outputs are {found}{looks_like}, not one score for each class")

    made_by = {name: last_operation(graph, name) for name in tables}
    activated = {node.input[0] for node in made_by.values() if node is not None and node.op_type in ACTIVATIONS}
    clues = (
        lambda name: keys.labels is not None and len(keys.labels) == max(2, tables[name].shape[1]),
        lambda name: name in activated,  # logits, returned beside their softmax
        lambda name: _is_distribution(tables[name]),
        lambda name: "logit" in name.lower() or "prob" in name.lower(),
    )
    names = list(tables)
    for clue in clues:
        names = list(filter(clue, names)) or names
    if len(names) > 1:
        raise ModelError(f"output_name: say which output holds the class scores; found {found}")
    return names[0]


def resolve_output(graph: onnx.GraphProto, name: str, keys: Keys, probes: Array, folder: str) -> tuple[OutputSpec, str]:
    """What the output holds, given its rows for some probe images, and how that was decided."""
    heads = _heads(graph, name, JOINING)
    rows = probes[~np.isnan(probes).any(axis=1)].astype(np.float64)
    if not len(rows):
        raise ModelError("the model gave NaN scores for every probe image")
    step = _quantisation_step(graph, name, folder)
    if not keys.output:
        kind, reason = _infer_kind(heads, _heads(graph, name, JOINING | ARITHMETIC), rows)
    elif keys.output.endswith("logits") and {ACTIVATIONS.get(head) for head in heads} == {"probabilities"}:
        raise ModelError(
            f'output: {keys.output!r} would apply the graph\'s final {min(heads)} twice; say "probabilities"'
        )
    else:
        kind, reason = keys.output, "the contract"
    spec = OutputSpec(name, kind, rows.shape[1], exclusive=False, step=step)
    probabilities = spec.probabilities(rows[np.isfinite(rows).all(axis=1)])
    independent = kind == "multilabel-logits" or "Sigmoid" in heads
    exclusive = spec.columns == 1 or (not independent and _is_distribution(probabilities, step))
    return replace(spec, exclusive=exclusive), reason


def _infer_kind(heads: set[str], blended_heads: set[str], rows: Floats) -> tuple[OutputKind, str]:
    """`heads` are the operators whose results the output joins, and `blended_heads` those that it averages too."""
    kinds = {ACTIVATIONS.get(head) for head in heads}
    if len(kinds) > 1:
        raise ModelError(
            f"output: it joins the results of {' and '.join(sorted(heads))}, which are scores of different kinds; "
            "export one head as an output of its own, or set this key"
        )
    if kind := next(iter(kinds), None):
        return kind, f"the graph ends in {' and '.join(sorted(heads))}"
    if _is_distribution(rows):
        return "probabilities", "the scores of probe images add up to 1"
    if rows.max() <= 0 and _is_distribution(np.exp(rows)):
        return "log-probabilities", "the exponentials of probe images' scores add up to 1"
    if {ACTIVATIONS.get(head) for head in blended_heads} == {"probabilities"}:
        if not within_unit(rows):
            raise ModelError(
                "output: it blends probabilities into scores beyond 0..1; export their mean, or set this key"
            )
        return "probabilities", "the graph blends several heads' probabilities"
    total = round(rows[0].sum())
    bounded = heads <= BOUNDING or (total > 1 and np.abs(rows.sum(axis=1) - total).max() < 1e-3)
    if within_unit(rows) and (bounded or (rows.shape[1] == 1 and LINEAR.isdisjoint(heads))):
        return "probabilities", "the scores of probe images stay in 0..1"
    return "logits", "the scores of probe images aren't probabilities or their logarithms"


def _heads(graph: onnx.GraphProto, name: str, passing: frozenset[str]) -> set[str]:
    """The types of the last operators behind a tensor, past those in `passing`."""
    made_by, fixed = producers(graph), constants(graph)
    names, visited, heads = [name], set(fixed), set()
    while names:
        if (name := names.pop()) in visited:
            continue
        visited.add(name)
        node = made_by.get(name)
        if node is None or node.op_type not in passing:
            heads.add(node.op_type.removeprefix("QLinear") if node else "the input")
        else:
            names += node.input if node.op_type in ARITHMETIC | {"Concat", "Mean", "Max"} else node.input[:1]
    return heads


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


def _is_distribution(rows: Floats, step: float = 0) -> bool:
    """Quantised to `step`, each probability may be off by half of that."""
    tolerance = max(ROUNDING, min(0.9, step * rows.shape[1] / 2))
    return rows.shape[1] > 1 and bool((rows >= 0).all() and (np.abs(rows.sum(axis=1) - 1) <= tolerance).all())
