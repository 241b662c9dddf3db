"""The model's probabilities for an image, or for many in batches."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from masklight.core.arrays import Floats
from masklight.core.errors import MasklightError
from masklight.running.inputs import Inputs
from masklight.running.runner import Runner
from masklight.running.subject import observe
from masklight_api import Prediction

Result = TypeVar("Result")

BYTES_AT_ONCE = 2**25  # of the tensors that wait for their batch


def predict(inputs: Inputs, outputs: Floats | None = None) -> Prediction:
    subject = observe(inputs, outputs)
    return Prediction(
        probabilities=subject.probabilities,
        outputs=subject.outputs,
        labels=list(subject.black_box.labels),
        target=subject.top.classes[0],
        label=subject.top.label,
        score=subject.own_probabilities[0],
        forwards=subject.own_forwards,
        warnings=subject.chip.notes.warnings,
        provenance=subject.provenance,
    )


def predict_in_batches(readers: Iterable[Callable[[], Inputs]]) -> Iterator[Prediction | MasklightError]:
    """In order. An image's own failure takes its place, and any other failure is raised."""
    read = (_or_error(reader) for reader in readers)
    for size, alike in itertools.groupby(read, lambda each: each.size if isinstance(each, Inputs) else None):
        if size is None:
            yield from (error for error in alike if isinstance(error, MasklightError))
            continue
        same_size = (each for each in alike if isinstance(each, Inputs))
        for first in same_size:
            yield from _predict_batch([first, *itertools.islice(same_size, BYTES_AT_ONCE // first.chip.tensor.nbytes)])


def _predict_batch(batch: list[Inputs]) -> Iterator[Prediction | MasklightError]:
    outputs = _or_error(Runner(batch[0]).unmasked, np.stack([inputs.chip.tensor for inputs in batch]))
    for row, inputs in enumerate(batch):
        # If the batch failed, each image runs alone, which shows whose fault that was.
        yield _or_error(predict, inputs, None if isinstance(outputs, MasklightError) else outputs[row])


def _or_error(work: Callable[..., Result], *arguments: object) -> Result | MasklightError:
    try:
        return work(*arguments)
    except MasklightError as error:
        if not error.reason.is_about_the_image:
            raise
        return error.with_traceback(None)
