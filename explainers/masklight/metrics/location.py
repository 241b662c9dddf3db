"""Metrics that ask the regions: does the map lie where the object is?"""

from typing import Any

import numpy as np

from masklight.core.arrays import Booleans, Floats
from masklight.core.call import checkpoint
from masklight.core.errors import InvalidInput
from masklight.images.chip import Chip
from masklight.images.regions import TARGET, Regions
from masklight.metrics.options import MetricOptions
from masklight.running.subject import Subject


def selected_regions(subject: Subject, regions: Regions, protocol: MetricOptions) -> tuple[str, ...]:
    """What proportion and pointing count: the regions asked for, the target, its class's boxes, or all objects."""
    labels = {subject.black_box.labels[index].casefold() for index in subject.targets[0].classes}
    named_as_class = [name for name in regions.objects if name.casefold() in labels]
    names = protocol.select or ([TARGET] if TARGET in regions.masks else named_as_class or regions.objects)
    if not names or not regions.union(names).any():
        raise InvalidInput(f"region: it marks no pixel as {' or '.join(names) or 'an object'}")
    return tuple(names)


def location(subject: Subject, regions: Regions, saliency: Floats, protocol: MetricOptions) -> dict[str, Any]:
    """Fields of an Evaluation, for a map of the image's size. Only the pixels that the model sees count."""
    crop = subject.chip.placement.crop
    seen, region = crop(saliency), crop(regions.union(protocol.select))
    scaled = protocol.scaled(seen)
    return {
        "proportion": _share(scaled, region),  # eq. 22
        "pointing_hit": _points_at(seen, region, protocol),
        **region_shares(subject, regions, scaled),
    }


def region_shares(subject: Subject, regions: Regions | None, evidence: Floats) -> dict[str, Any]:
    """`evidence` is nowhere negative, and covers the pixels that the model sees."""
    seen = {name: subject.chip.placement.crop(mask) for name, mask in regions.masks.items()} if regions else {}
    return {
        "evidence_share": {name: _share(evidence, mask) for name, mask in seen.items()},
        "area_share": area_shares(subject.chip, regions) if regions else {},
    }


def area_shares(chip: Chip, regions: Regions) -> dict[str, float]:
    return {name: float(chip.placement.crop(mask).mean()) for name, mask in regions.masks.items()}


def _share(evidence: Floats, mask: Booleans) -> float:
    checkpoint()
    return float(evidence[mask].sum(dtype=np.float64) / (evidence.sum(dtype=np.float64) or 1))


def _points_at(saliency: Floats, region: Booleans, protocol: MetricOptions) -> bool:
    if saliency.min() == saliency.max():
        return False
    peak = protocol.tie_breaker().choice(np.flatnonzero(saliency == saliency.max()))
    rows, columns = np.ogrid[: len(region), : region.shape[1]]
    row, column = divmod(peak, region.shape[1])
    return bool((region & (np.hypot(rows - row, columns - column) <= protocol.tolerance)).any())
