"""Reads the outputs of a graph that ends in its own suppression, in the forms that the usual exporters write."""

from collections.abc import Iterator

import numpy as np

from masklight.backends.detectors.layouts import Outputs, pick, unexpected
from masklight.contract.proposals import MOST_DETECTIONS
from masklight.core.arrays import Array, Floats

FORMS = "rows of a box, a score and a class, or separate outputs named for the boxes, the scores and the labels"


def decisions(outputs: Outputs, images: int) -> Floats:
    """[images, 6, MOST_DETECTIONS]: a box, its score and its class. The rest is zero."""
    table = np.zeros((images, 6, MOST_DETECTIONS), np.float32)
    try:
        for own, rows in zip(table, _rows(outputs, images), strict=True):
            rows = rows[~(rows[:, 4] <= 0) & (rows[:, 5] >= 0)]  # without padding, but with NaN for the check
            rows = rows[np.argsort(-rows[:, 4], kind="stable")[:MOST_DETECTIONS]]
            own[:, : len(rows)] = rows.T
    except KeyError, ValueError:
        raise unexpected(outputs, f"{FORMS}, for each of {images} images") from None
    return table


def has_decisions(outputs: Outputs) -> bool:
    """Whether separate outputs say by their names that they are those."""
    return all(_named(outputs, *words) for words in (("box", "dets"), ("label", "class"))) and all(
        values.ndim <= 2 for name, values in outputs.items() if "label" in name.lower() or "class" in name.lower()
    )


def _rows(outputs: Outputs, images: int) -> Iterator[Floats]:
    """Each image's, [detections, 6]."""
    if len(outputs) > 1:
        yield from _joined(outputs, images)
        return
    (table,) = outputs.values()
    if table.ndim == 2 and table.shape[1] == 7:  # each row begins with its image's index
        yield from (_class_last(table[table[:, 0] == index, 1:], usually_first=True) for index in range(images))
    elif table.shape[-1] == 6:
        yield from (_class_last(rows, usually_first=False) for rows in (table if table.ndim == 3 else [table]))


def _class_last(rows: Floats, *, usually_first: bool) -> Floats:
    """Exporters differ in the order of the score and the class, which is the column of whole numbers."""
    first_whole, last_whole = (rows[:, 4:] % 1 == 0).all(axis=0)
    if not (first_whole or last_whole):
        raise ValueError
    return rows[:, [0, 1, 2, 3, 5, 4]] if first_whole and (usually_first or not last_whole) else rows


def _joined(outputs: Outputs, images: int) -> Iterator[Floats]:
    counts = _named(outputs, "num", "count", "valid")
    rest = {name: values for name, values in outputs.items() if name != counts}
    boxes = _named(rest, "box", "dets") or pick(rest, (), lambda values: values.shape[1:][-1:] in ((4,), (5,)))
    table = rest.pop(boxes or "")
    classes = _named(rest, "label", "class") or pick(rest, (), lambda values: values.dtype.kind in "iu")
    columns: list[Array] = [table]
    if table.shape[-1] == 4:
        columns.append(rest[_named(rest, "score", "conf") or pick(rest, (), lambda each: each.dtype.kind == "f") or ""])
    columns.append(rest[classes] if classes else np.zeros(table.shape[:-1]))
    joined = np.concatenate([table, *(each.reshape(*table.shape[:-1], 1) for each in columns[1:])], axis=-1)
    for index, rows in enumerate(joined if joined.ndim == 3 else [joined]):
        yield rows[: int(outputs[counts].ravel()[index])] if counts else rows


def _named(outputs: Outputs, *words: str) -> str | None:
    """The shortest name with one of the words, so that `detection_scores` wins over `raw_detection_scores`."""
    return min((name for name in outputs if any(word in name.lower() for word in words)), key=len, default=None)
