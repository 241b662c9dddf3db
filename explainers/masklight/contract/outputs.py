"""Which output holds the class scores, and how they become probabilities."""

from dataclasses import dataclass, replace

import numpy as np
import onnx
from scipy.special import expit

from masklight.arrays import Array, Floats
from masklight.contract.graph import describe, last_operation
from masklight.contract.keys import Keys, OutputKind
from masklight.errors import ModelError

ACTIVATIONS: dict[str, OutputKind] = {
    "Softmax": "probabilities",
    "Sigmoid": "probabilities",
    "LogSoftmax": "log-probabilities",
}
ROUNDING = 0.02  # float16 and 8-bit outputs add up to 1 only roughly


@dataclass(frozen=True)
class OutputSpec:
    name: str
    kind: OutputKind
    columns: int
    exclusive: bool  # the probabilities add up to 1

    @property
    def classes(self) -> int:
        """A single column is the second of two classes."""
        return max(self.columns, 2)

    def probabilities(self, outputs: Array) -> Floats:
        if outputs.shape[1] != self.columns:
            raise ModelError(
                f"the model gave {outputs.shape[1]} scores for an image of this size, not {self.columns}; "
                "set size and fit in its contract"
            )
        values = outputs.astype(np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            if self.kind == "log-probabilities":
                values = np.exp(values)
            elif self.kind == "multilabel-logits" or (self.kind == "logits" and self.columns == 1):
                values = expit(values)
            elif self.kind == "logits":
                values = np.exp(values - values.max(axis=1, keepdims=True))
                values /= values.sum(axis=1, keepdims=True)
        if np.isnan(values).any():
            raise ModelError("the model gave NaN or infinite scores for this image or a masked copy of it")
        if not _within_unit(values):
            raise ModelError(
                f"output: read as {self.kind}, the model's scores leave 0..1 "
                f"({values.min():.3g} to {values.max():.3g}); set this key in its contract to what they are"
            )
        return np.hstack([1 - values, values]) if self.columns == 1 else values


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


def resolve_output(graph: onnx.GraphProto, name: str, keys: Keys, probes: Array) -> tuple[OutputSpec, str]:
    """What the output holds, given its rows for some probe images, and how that was decided."""
    node = last_operation(graph, name)
    ending = node.op_type if node is not None else ""
    rows = probes[~np.isnan(probes).any(axis=1)].astype(np.float64)
    if not len(rows):
        raise ModelError("the model gave NaN scores for every probe image")

    kind: OutputKind
    if keys.output:
        kind, reason = keys.output, "the contract"
        if kind.endswith("logits") and ACTIVATIONS.get(ending) == "probabilities":
            raise ModelError(f'output: {kind!r} would apply the graph\'s final {ending} twice; say "probabilities"')
    elif ending in ACTIVATIONS:
        kind, reason = ACTIVATIONS[ending], f"the graph ends in {ending}"
    elif _is_distribution(rows):
        kind, reason = "probabilities", "the scores of probe images add up to 1"
    elif rows.max() <= 0 and _is_distribution(np.exp(rows)):
        kind, reason = "log-probabilities", "the exponentials of probe images' scores add up to 1"
    elif rows.shape[1] == 1 and _within_unit(rows) and ending not in ("Gemm", "MatMul", "Add", "Conv"):
        kind, reason = "probabilities", "the one score of probe images stays in 0..1"
    else:
        kind, reason = "logits", "the scores of probe images aren't probabilities or their logarithms"
    spec = OutputSpec(name, kind, rows.shape[1], exclusive=False)
    probabilities = spec.probabilities(rows[np.isfinite(rows).all(axis=1)])
    independent = kind == "multilabel-logits" or ending == "Sigmoid"
    return replace(spec, exclusive=not independent and _is_distribution(probabilities)), reason


def _is_table(values: object, images: int) -> bool:
    if not isinstance(values, np.ndarray) or values.dtype.kind != "f" or not values.size:
        return False
    per_image = values.shape if images == 1 else values.shape[1:] if values.shape[:1] == (images,) else (2, 2)
    return sum(side > 1 for side in per_image) <= 1


def _within_unit(values: Floats) -> bool:
    return bool(((values >= -ROUNDING) & (values <= 1 + ROUNDING)).all())


def _is_distribution(rows: Floats) -> bool:
    return rows.shape[1] > 1 and bool((rows >= 0).all() and (np.abs(rows.sum(axis=1) - 1) <= ROUNDING).all())
