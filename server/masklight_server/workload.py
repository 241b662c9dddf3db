"""How much work a request will be, judged before it is checked or decoded."""

from google.protobuf.message import Message

from masklight import Model
from masklight.budget import MOST_FOR_STABILITY
from masklight.methods import DEFAULT_METHOD, METHODS
from masklight.metrics.protocol import Protocol
from masklight_client.v1 import masklight_pb2 as pb
from masklight_client.wire import from_struct

WITHOUT_MASKS = 500  # what occlusion and Score-CAM take, roughly
BASELINES = 3


def expected_forwards(request: Message, model: Model) -> int:
    if isinstance(request, pb.ExplainRequest):
        return _of_method(request.method, {}, model)
    if not isinstance(request, pb.EvaluateRequest):
        return 1
    options = from_struct(request.options)
    candidates = list(request.candidates[: model.limits.targets]) or [pb.Candidate()]
    steps = _count(options.get("steps"), model) or Protocol.model_fields["steps"].default
    scoring: int = 2 * steps * (len(candidates) + BASELINES * bool(options.get("baselines")))
    return scoring + sum(
        _of_method(each.method, options, model) for each in candidates if not each.HasField("saliency")
    )


def _of_method(method: pb.Method, shared: dict[str, object], model: Model) -> int:
    known = METHODS.get(method.name.lower() or DEFAULT_METHOD)
    default = known.options.model_fields.get("masks") if known else None
    given = shared | from_struct(method.options) | {field.name: value for field, value in method.ListFields()}
    if default is None:
        return WITHOUT_MASKS
    if masks := _count(given.get("masks"), model):
        return masks
    if isinstance(seconds := given.get("time_budget"), int | float) and model.seconds_a_forward:
        return _count(seconds * model.classifier.network.device.workers.count / model.seconds_a_forward, model)
    return MOST_FOR_STABILITY // 4 if given.get("min_stability") else int(default.default)


def _count(value: object, model: Model) -> int:
    """0 for what isn't a usable count: the call's own checks will refuse it."""
    return int(min(value, model.limits.masks)) if isinstance(value, int | float) and value > 0 else 0
