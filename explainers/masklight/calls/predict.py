"""The model's probabilities for an image, or for many in batches."""

import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from masklight.contract.proposals import MOST_DETECTIONS
from masklight.core.arrays import Floats
from masklight.core.errors import MasklightError
from masklight.images.backdrop import backdrop_of
from masklight.running.detections import found_in
from masklight.running.inputs import Inputs
from masklight.running.runner import Runner
from masklight.running.subject import own_outputs
from masklight_api import Prediction

BYTES_AT_ONCE = 2**25  # of the tensors that wait for their batch


def predict(inputs: Inputs, outputs: Floats | None = None) -> Prediction:
    model, (outputs, forwards) = inputs.black_box, own_outputs(inputs, outputs)
    probabilities = model.output.probabilities(outputs[None])[0]
    detections = [each.detection for each in found_in(model, inputs.chip, outputs)] if model.detects else []
    top = next((each.class_index for each in detections), None) if model.detects else int(probabilities.argmax())
    warnings = inputs.chip.notes.warnings
    if len(detections) == MOST_DETECTIONS:
        warnings = [*warnings, f"only the strongest {MOST_DETECTIONS:,} detections are listed"]
    return Prediction(
        probabilities=probabilities,
        outputs=probabilities if model.detects else outputs,
        labels=list(model.labels),
        target=top,
        label="" if top is None else model.labels[top],
        score=0.0 if top is None else float(probabilities[top]),
        forwards=forwards,
        warnings=warnings,
        provenance=inputs.provenance,
        detections=detections,
        backdrop=backdrop_of(inputs.chip, None) if model.detects else None,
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


def _or_error[Result](work: Callable[..., Result], *arguments: object) -> Result | MasklightError:
    try:
        return work(*arguments)
    except MasklightError as error:
        if not error.reason.is_about_the_image:
            raise
        return error.with_traceback(None)
