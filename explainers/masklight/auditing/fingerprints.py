"""An image's bytes and their fingerprint, by which a resumed audit knows what has changed."""

import hashlib
import io
from pathlib import Path
from typing import Any

import numpy as np

from masklight.auditing.sources import Item
from masklight.core.errors import InvalidInput

LARGEST_FILE = 2**30  # beyond any server's limit, so not worth reading


def read_item(item: Item) -> tuple[bytes, bytes]:
    """The image and the region."""
    if item.problem:
        raise InvalidInput(item.problem)
    image, region = (b"" if source is None else _read(source) for source in (item.image, item.region))
    return image, region


def fingerprint_of(item: Item) -> str:
    """Empty if the image can't be read."""
    try:
        image, region = read_item(item)
    except InvalidInput:
        return ""
    described = repr((item.label, item.box, item.in_sample, len(image))).encode()
    return hashlib.sha256(described + image + region).hexdigest()[:32]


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
