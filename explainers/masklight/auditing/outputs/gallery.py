"""The report's pictures: the causes of findings, each class's mean map, and the images that deserve a look."""

import base64
import heapq
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from masklight.auditing.judging.tally import Tally
from masklight.auditing.pictures import decoded, encoded, outline
from masklight.auditing.records import Record, Records
from masklight.core.arrays import Floats
from masklight.images.placement import resize
from masklight.images.regions import CLUTTER
from masklight.metrics.ablation import ALL_OBJECTS

MOST_CARDS = 600  # so that the report's size hardly grows with the images
MOST_CLASSES = 100
MEAN_SIZE = (96, 96)
PAIRS = 3  # for each finding


@dataclass
class MeanMap:
    saliency: Floats | float = 0.0
    picture: Floats | float = 0.0
    count: int = 0


def measures(record: Record) -> dict[str, float]:
    """What earns an image a card. The gallery sorts by them too, the highest first."""
    tops = list(record.swaps.values())
    found = {
        "clutter": record.shapley.get(CLUTTER),
        "swayed": 1 - tops.count(record.prediction) / len(tops) if tops else None,
        "unstable": None if record.stability is None else 1 - record.stability,
        "misclassified": record.score if record.misclassified else None,
    }
    return {name: value for name, value in found.items() if value is not None}


def gallery(records: Records, tally: Tally) -> dict[str, Any]:
    """Its `cards`, a line for each of the `others`, and the `mean_maps`."""
    means: defaultdict[int, MeanMap] = defaultdict(MeanMap)
    leaders: defaultdict[tuple[int, str], list[tuple[float, str]]] = defaultdict(list)
    lines, names = {}, tally.names
    for record in records:
        lines[record.name] = record.error or f"{names[record.prediction]} {record.score:.2f}"
        if record.error:
            continue
        if record.has_map and (record.class_shown in means or len(means) < MOST_CLASSES):
            saliency, mean = resize(_seen_map(records, record), MEAN_SIZE), means[record.class_shown]
            mean.saliency += saliency / (np.abs(saliency).max() or 1)
            mean.picture += resize(_picture(records, record), MEAN_SIZE)
            mean.count += 1
        for order, value in (measures(record) | {"any": 0}).items():
            heap = leaders[record.class_shown, order]
            (heapq.heappush if len(heap) < MOST_CARDS else heapq.heappushpop)(heap, (value, record.name))

    # Every class's first by each measure, then every second, and so on.
    ranked = sorted(
        (order == "any", rank, -value, name)
        for (_, order), heap in leaders.items()
        for rank, (value, name) in enumerate(sorted(heap, reverse=True))
    )
    chosen = sorted(list(dict.fromkeys(name for *_, name in ranked))[:MOST_CARDS])
    for name in chosen:
        del lines[name]
    return {
        "mean_maps": {
            names[index]: _source(encoded(np.asarray(mean.picture) / mean.count, np.asarray(mean.saliency)))
            for index, mean in sorted(means.items())
        },
        "cards": [_card(records, record, names) for record in map(records.get, chosen) if record],
        "others": list(lines.items()),
    }


def pairs(records: Records, tally: Tally, index: int) -> list[dict[str, Any]]:
    """The most typical examples of what this class's backgrounds do to other vehicles."""
    causes = {name: cause for name, cause in tally.causes.items() if cause.became == index}
    middle = np.median([cause.local_share for cause in causes.values()] or 0)
    typical = sorted(causes, key=lambda name: round(abs(causes[name].local_share - middle), 2))[:PAIRS]
    return [
        {"cause": causes[name], "guilty": name, "pictures": {k: _source(v) for k, v in records.pictures(name).items()}}
        for name in typical
    ]


def _card(records: Records, record: Record, names: list[str]) -> dict[str, Any]:
    views = {"image": _source(records.thumbnail(record.name))}
    if record.has_map:
        picture = _picture(records, record)
        views[f"for {names[record.prediction]}"] = _source(encoded(picture, _seen_map(records, record)))
        if record.misclassified:
            caption = f"for {record.label}, the truth" + record.contrastive * ", versus the prediction"
            views[caption] = _source(encoded(picture, _seen_map(records, record, of_truth=True)))
    regions = decoded(stored) if (stored := records.pictures(record.name).get("regions")) else None
    return {
        "record": record,
        "without_vehicle": record.replaced.get(ALL_OBJECTS),
        "measures": measures(record),
        "views": views,
        "outline": None if regions is None else {"size": regions.shape, "path": outline(regions)},
    }


def _seen_map(records: Records, record: Record, *, of_truth: bool = False) -> Floats:
    top, bottom, left, right = record.seen
    seen: Floats = np.load(records.map_path(record.name, of_truth=of_truth))[top:bottom, left:right]
    return seen


def _picture(records: Records, record: Record) -> Floats:
    return decoded(records.thumbnail(record.name)) / np.float32(255)


def _source(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
