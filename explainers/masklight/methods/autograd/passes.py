"""Forward and backward passes of one image, which take turns on the model's workers and count like any forwards."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from masklight.backends.differentiable import Differentiable
from masklight.core.arrays import Floats
from masklight.core.call import reserving
from masklight.core.errors import InvalidInput, MasklightError, ModelError
from masklight.objectives.base import Objective
from masklight.objectives.contrast import Contrast
from masklight.running.runner import Runner
from masklight.running.subject import Subject

KEPT_FOR_BACKWARD = 16  # times what a forward alone holds at its peak
SQUASHING = ("softmax", "log_softmax", "sigmoid")


class Passes:
    def __init__(self, subject: Subject, runner: Runner, model: Differentiable) -> None:
        self._runner = runner
        self._model = model
        self._network = subject.black_box.network
        self.image = torch.tensor(subject.chip.tensor, device=model.like.device)

    def run[Result](self, work: Callable[[], Result]) -> Result:
        """`work` makes one forward pass, and its backward ones."""

        def guarded(_: None) -> Result:
            try:
                with self._model.evaluating():
                    return work()
            except MasklightError:
                raise
            except Exception as failure:
                raise ModelError(f"PyTorch can't take this model's gradient: {failure!s:.300}") from failure

        with reserving(0, [KEPT_FOR_BACKWARD * self._runner.activation_bytes]), self._network.running():
            (result,) = self._runner.in_parallel(guarded, [None])
        self._runner.count(1, self._model.spec.fixed_batch or 1)
        return result

    def logits(self, image: Any) -> Any:
        """As the model gives them: a binary one has one."""
        if self._model.ends_in_logits:
            return self._model.outputs(image)
        with _LastSquashing() as last:
            outputs = self._model.outputs(image)
        if last.result is None or last.result.numel() != len(outputs) or not last.result.flatten().equal(outputs):
            raise InvalidInput("method: the module doesn't end in logits, or in a softmax or sigmoid of them")
        return last.logits.flatten()


def logit_of(target: Objective, logits: Any) -> Any:
    """A group's is the log of its summed exponentials, as for the CAMs."""
    columns = torch.cat([-logits, logits]) if len(logits) == 1 else logits
    merged = columns[list(target.classes)].logsumexp(0)
    return merged - logit_of(target.rival, logits) if isinstance(target, Contrast) else merged


def finite(values: Any) -> Floats:
    if not values.isfinite().all():
        raise ModelError("the model gave a NaN or infinite gradient for this image")
    array: Floats = values.detach().float().cpu().numpy()
    return array


class _LastSquashing(TorchFunctionMode):
    """Slopes are taken before the softmax, where they don't saturate."""

    logits: Any = None
    result: Any = None

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        result = function(*arguments, **keywords or {})
        if getattr(function, "__name__", "") in SQUASHING:
            self.logits, self.result = arguments[0], result
        return result
