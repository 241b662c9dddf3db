"""What a loaded model is, and the methods that apply to it."""

from masklight.backends.black_box import BlackBox
from masklight.core.errors import InvalidInput
from masklight.methods import METHODS
from masklight.version import __version__
from masklight_api import MethodInfo, ModelInfo


def describe(black_box: BlackBox) -> ModelInfo:
    spec = black_box.input
    return ModelInfo(
        name=black_box.name,
        error=None,
        digest=black_box.digest,
        device=black_box.network.place,
        labels=list(black_box.labels),
        contract=black_box.contract,
        methods=[_method_info(name, black_box) for name in METHODS],
        weights_digest=black_box.weights_digest,
        version=__version__,
        input_dtype=spec.dtype.name,
        input_shape=list(spec.batch_shape(0, (spec.height or 0, spec.width or 0))),
    )


def _method_info(name: str, black_box: BlackBox) -> MethodInfo:
    method, unavailable = METHODS[name], None
    try:
        method.check_applies(black_box)
        if method.open_graph:
            method.open_graph(black_box)
    except InvalidInput as reason:
        unavailable = str(reason).removeprefix("method: ")
    return MethodInfo(name, method.open_graph is not None, unavailable, list(method.options.model_fields))
