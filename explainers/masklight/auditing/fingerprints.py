"""An image's bytes and their fingerprint, by which a resumed audit knows what has changed."""

import functools
import hashlib
import io
from pathlib import Path
from typing import Any

import numpy as np

from masklight.auditing.sources import Item
from masklight.core.errors import InvalidInput
from masklight.images.formats import open_scene
from masklight.images.formats.cut import CUTTING_LIMITS, cut_out
from masklight.images.scene import Scene

LARGEST_FILE = 2**30  # beyond any server's limit, so not worth reading


def read_item(item: Item) -> tuple[bytes, bytes]:
    """The image and the region."""
    if item.problem:
        raise InvalidInput(item.problem)
    image = cut_out(_scene(item.path), item.window) if item.window else _read(item.image)
    return image, b"" if item.region is None else _read(item.region)


def fingerprint_of(item: Item) -> str:
    """Empty if the image can't be read."""
    try:
        image, region = read_item(item)
    except InvalidInput:
        return ""
    described = repr((item.label, item.box, item.in_sample, len(image))).encode()
    return hashlib.sha256(described + image + region).hexdigest()[:32]


def _scene(path: Path) -> Scene:
    try:
        return _opened(path, path.stat().st_mtime_ns, path.stat().st_size)
    except OSError as failure:
        raise InvalidInput(f"can't read {path.name!a}: {failure.strerror}") from None


@functools.lru_cache(2)
def _opened(path: Path, *version: int) -> Scene:
    """A format that can't be read in parts is decoded once for all its windows."""
    return open_scene(path, CUTTING_LIMITS)


def _read(source: Any) -> bytes:
    """A file's bytes, or an array's as NumPy would save it."""
    if isinstance(source, bytes):
        return source
    if not isinstance(source, Path):
        np.save(file := io.BytesIO(), np.asarray(source))
        return file.getvalue()
    try:
        if not source.is_file() or source.stat().st_size > LARGEST_FILE:
            raise InvalidInput(f"{source.name!a} is {'too large' if source.is_file() else 'missing'}")
        return source.read_bytes()
    except OSError as failure:
        raise InvalidInput(f"can't read {source.name!a}: {failure.strerror}") from None
