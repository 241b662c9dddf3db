"""The methods that apply to a loaded model."""

from dataclasses import dataclass

from masklight.contract.classifier import Classifier
from masklight.errors import InvalidInput
from masklight.methods import METHODS


@dataclass(frozen=True)
class MethodInfo:
    name: str
    white_box: bool
    unavailable: str | None
    options: list[str]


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
