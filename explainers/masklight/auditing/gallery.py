"""The report's pictures: each class's mean map, and the images that deserve a look."""

import base64
import heapq
import io
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from masklight.auditing.records import Record, Records
from masklight.auditing.summary import class_shown
from masklight.core.arrays import Floats
from masklight.images.placement import resize
from masklight.images.regions import CLUTTER
from masklight.metrics.ablation import ALL_OBJECTS
from masklight_api.colours import overlay

CARDS_FOR_EACH_ORDER = 200  # shared among the classes, so that the report's size doesn't grow with the images
MOST_CLASSES = 100
MEAN_SIZE = (96, 96)

# What puts an image first in each order, or None to leave it out.
ORDERS: dict[str, Callable[[Record], float | None]] = {
    "clutter": lambda record: record.replaced[ALL_OBJECTS][1] if record.replaced else None,
    "unstable": lambda record: 1 - record.stability,
    "misclassified": lambda record: record.score if record.misclassified else None,
}


@dataclass
class MeanMap:
    saliency: Floats | float = 0.0
    picture: Floats | float = 0.0
    count: int = 0


def pictures(records: Records, labels: list[str], classes: int) -> dict[str, Any]:
    means: defaultdict[int, MeanMap] = defaultdict(MeanMap)
    leaders: defaultdict[tuple[int, str], list[tuple[float, str, Record]]] = defaultdict(list)
    for record in (record for record in records if not record.error):
        index = class_shown(record)
        if index in means or len(means) < MOST_CLASSES:
            saliency, mean = resize(_seen_map(records, record), MEAN_SIZE), means[index]
            mean.saliency += saliency / (np.abs(saliency).max() or 1)
            mean.picture += resize(_picture(records, record), MEAN_SIZE)
            mean.count += 1
        for order, measure in ORDERS.items():
            if (value := measure(record)) is not None:
                heap = leaders[index, order]
                push = heapq.heappush if len(heap) < max(1, CARDS_FOR_EACH_ORDER // classes) else heapq.heappushpop
                push(heap, (value, record.name, record))

    chosen: dict[str, Record] = {}
    for order in ORDERS:
        entries = (entry for key, heap in leaders.items() if key[1] == order for entry in heap)
        chosen |= {name: record for _, name, record in heapq.nlargest(CARDS_FOR_EACH_ORDER, entries)}
    return {
        "mean_maps": {
            labels[index]: _encoded(np.asarray(mean.picture) / mean.count, np.asarray(mean.saliency))
            for index, mean in sorted(means.items())
        },
        "cards": [_card(records, record, labels) for record in chosen.values()],
    }


def _card(records: Records, record: Record, labels: list[str]) -> dict[str, Any]:
    picture = _picture(records, record)
    views = {"image": _encoded(picture, np.zeros((1, 1)))}
    views[f"for {labels[record.prediction]}"] = _encoded(picture, _seen_map(records, record))
    if record.misclassified:
        caption = f"for {record.label}, the truth" + record.contrastive * ", versus the prediction"
        views[caption] = _encoded(picture, _seen_map(records, record, of_truth=True))
    without = record.replaced.get(ALL_OBJECTS)
    return {
        "record": record,
        "class": labels[class_shown(record)],
        "prediction": labels[record.prediction],
        "without_vehicle": without and {"label": labels[without[0]], "score": without[1]},
        "on_clutter": record.evidence_share.get(CLUTTER, 0),
        "orders": {order: measure(record) for order, measure in ORDERS.items()},
        "views": views,
    }


def _seen_map(records: Records, record: Record, *, of_truth: bool = False) -> Floats:
    top, bottom, left, right = record.seen
    seen: Floats = np.load(records.map_path(record.name, of_truth=of_truth))[top:bottom, left:right]
    return seen


def _picture(records: Records, record: Record) -> Floats:
    return np.asarray(Image.open(io.BytesIO(records.thumbnail(record.name))), np.float32) / np.float32(255)


def _encoded(picture: Floats, saliency: Floats) -> str:
    colours = overlay(resize(saliency, (picture.shape[0], picture.shape[1])))
    blend = colours[..., :3] * colours[..., 3:] + picture[..., None] * (1 - colours[..., 3:])
    Image.fromarray((255 * blend).astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
