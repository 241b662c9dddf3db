"""The images of an audit, from a list of arrays or files."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from masklight.auditing.sources import AuditError, Item, composed
from masklight_api.box import as_box


def listed_items(
    images: Iterable[Any], labels: Iterable[int | str] | None, regions: Iterable[Any] | None, classes: Sequence[str]
) -> list[Item]:
    """An array is named by its position, and a file by its path from the folder that holds them all."""
    sources = [_source(image) for image in images]
    if not sources:
        raise AuditError("images: the list is empty")
    files = [source.absolute() for source in sources if isinstance(source, Path)]
    root = Path(os.path.commonpath([file.parent for file in files])) if files else Path()
    items: dict[str, Item] = {}
    beside = zip(sources, _one_each("labels", labels, sources), _one_each("regions", regions, sources), strict=True)
    for position, (source, label, region) in enumerate(beside):
        name = (
            composed(source.absolute().relative_to(root).as_posix()) if isinstance(source, Path) else f"{position:06}"
        )
        if name in items:
            raise AuditError(f"images: {name} is listed twice")
        folder = name.partition("/")[0] if "/" in name else ""
        box = as_box(region)
        mask = None if box or region is None else _source(region)
        items[name] = Item(
            name, source, folder if labels is None else _name_of(label, classes), mask, asdict(box) if box else None
        )
    return list(items.values())


def _source(image: Any) -> Any:
    return Path(image) if isinstance(image, str | os.PathLike) else image


def _one_each(argument: str, values: Iterable[Any] | None, images: list[Any]) -> list[Any]:
    listed = [None] * len(images) if values is None else list(values)
    if len(listed) != len(images):
        raise AuditError(f"{argument}: there are {len(listed):,} for {len(images):,} images")
    return listed


def _name_of(label: Any, classes: Sequence[str]) -> str:
    if label is None or isinstance(label, str):
        return composed(label or "")
    index = np.asarray(label)
    if index.ndim or index.dtype.kind not in "iu" or not 0 <= index < len(classes):
        raise AuditError(f"labels: give names, or class indices from 0 to {len(classes) - 1}, not {label!r:.60}")
    return classes[int(index)]
