"""What a loaded model is: its contract as resolved, and the methods that apply to it."""

from dataclasses import dataclass
from typing import Any

from masklight.contract.classifier import Classifier
from masklight.errors import InvalidInput
from masklight.methods import METHODS


@dataclass(frozen=True)
class MethodInfo:
    name: str
    white_box: bool
    unavailable: str | None
    options: list[str]


def resolved_contract(classifier: Classifier) -> dict[str, Any]:
    """Every key but `labels` that has a value, as the `.toml` would give it."""
    spec = classifier.input
    values = classifier.keys.model_dump(mode="json", exclude={"labels"}) | {
        "output": classifier.output.kind,
        "output_name": classifier.output.name,
        "layout": spec.layout,
        "size": [spec.height, spec.width] if spec.height and spec.width else None,
        "channels": "bgr" if spec.bgr else {1: "gray", 3: "rgb"}.get(spec.channels),
        "scale": spec.scale,
    }
    return {key: value for key, value in values.items() if value}


def method_infos(classifier: Classifier) -> list[MethodInfo]:
    infos = []
    for name, method in METHODS.items():
        unavailable = None
        try:
            if method.open_graph:
                method.open_graph(classifier)
        except InvalidInput as reason:
            unavailable = str(reason).removeprefix("method: ")
        infos.append(MethodInfo(name, method.open_graph is not None, unavailable, list(method.options.model_fields)))
    return infos
