"""Image files, recognised by their content. Each reader checks the limits on the header, before it decodes."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from masklight.core.arrays import Array
from masklight.core.errors import InvalidInput, MasklightError
from masklight.core.limits import Limits
from masklight.images.formats.cut import read_cut
from masklight.images.formats.decoding import Stored, opened
from masklight.images.formats.matlab import read_matlab
from masklight.images.formats.mstar import read_mstar
from masklight.images.formats.npy import read_npy
from masklight.images.formats.pictures import read_jpeg, read_png
from masklight.images.formats.sicd import read_sicd
from masklight.images.formats.tiff import read_tiff
from masklight.images.samples import Samples
from masklight.images.scene import Scene, checked, scene_of
from masklight_api import Box
from masklight_api.cuts import SIGNATURE

Source = Array | bytes | str | os.PathLike[str]
Reader = Callable[[Stored, Limits], Samples | Scene]


def _at_once(read: Callable[[bytes, Limits], Samples | Scene]) -> Reader:
    """For a format that can't be read in parts."""
    return lambda stored, limits: read(read_content(stored, limits, "image"), limits)


FORMATS: dict[str, tuple[bytes, Reader]] = {
    "PNG": (rb"\x89PNG", _at_once(read_png)),
    "JPEG": (rb"\xff\xd8\xff", _at_once(read_jpeg)),
    "TIFF": (rb"II[*+]\x00|MM\x00[*+]", read_tiff),
    "NumPy": (rb"\x93NUMPY", read_npy),
    "MSTAR": (rb"\s{0,8}\[PhoenixHeader", _at_once(read_mstar)),
    "MATLAB": (rb"MATLAB [57]\.\d MAT-file", _at_once(read_matlab)),
    "NITF": (rb"NITF|NSIF", read_sicd),
    "cut": (SIGNATURE, _at_once(read_cut)),
}


def read_content(source: bytes | str | os.PathLike[str], limits: Limits, field: str) -> bytes:
    if isinstance(source, bytes):
        limits.check("bytes", len(source), field)
        return source
    with _opening(source, field):
        limits.check("bytes", Path(source).stat().st_size, field)
        return Path(source).read_bytes()


def read_samples(source: Source, limits: Limits, field: str = "image") -> Samples:
    """All of an array, a file's path or a file's bytes. `field` names it in errors."""
    found = _open(source, limits, field, in_parts=False)
    return found.all() if isinstance(found, Scene) else checked(found, limits, field)


def open_scene(source: Source, limits: Limits, channels: int | None = None, *, in_parts: bool = True) -> Scene:
    """A file that is read `in_parts` may be of any size, if its format allows that."""
    found = _open(source, limits, "image", in_parts=in_parts)
    return found if isinstance(found, Scene) else scene_of(found, limits, channels)


def _open(source: Source, limits: Limits, field: str, *, in_parts: bool) -> Samples | Scene:
    found: Samples | Scene
    if not isinstance(source, bytes | str | os.PathLike):
        found = Samples(np.asarray(source), "array")
    elif in_parts and not isinstance(source, bytes) and os.path.isfile(source):  # noqa: PTH113 - this one never raises
        found = _open_file(Path(source), limits, field)
    else:
        found = _open_file(read_content(source, limits, field), limits, field)
    if isinstance(found, Samples) and found.values.dtype.kind not in "buifc":
        raise InvalidInput(f"{field}: give an array of numbers or a file, not {found.values.dtype} values")
    if not all(found.size if isinstance(found, Scene) else found.values.shape):
        raise InvalidInput(f"{field}: it has no pixels")
    return found


def _open_file(stored: Stored, limits: Limits, field: str) -> Samples | Scene:
    with _opening(stored, field), opened(stored) as file:
        head = file.read(32)
    name = next((name for name, (signature, _) in FORMATS.items() if re.match(signature, head)), None)
    if name is None:
        raise InvalidInput(
            f"{field}: {'not a PNG, JPEG, TIFF, .npy, .mat, MSTAR or SICD file' if head else 'the file is empty'}"
        )
    with _decoding(name, field):
        found = FORMATS[name][1](stored, limits)
    if isinstance(found, Samples):
        return found

    def read(box: Box) -> Samples:
        with _decoding(name, field):
            return found.read(box)

    return replace(found, read=read)


@contextlib.contextmanager
def _opening(path: bytes | str | os.PathLike[str], field: str) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise InvalidInput(f"{field}: can't read {os.fsdecode(path)}: {failure.strerror}") from None


@contextlib.contextmanager
def _decoding(name: str, field: str) -> Iterator[None]:
    try:
        yield
    except Exception as failure:  # decoders meet a damaged file with any kind of error
        if isinstance(failure, MasklightError) and type(failure) is not InvalidInput:  # no fault of the file's
            raise
        raise InvalidInput(f"{field}: can't read this {name} file: {failure!s:.300}") from failure
