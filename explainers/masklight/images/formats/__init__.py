"""Image files, recognised by their content. Each reader checks the limits on the header, before it decodes."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from masklight.core.arrays import Array
from masklight.core.errors import InvalidInput, MasklightError
from masklight.core.limits import Limits
from masklight.images.formats.matlab import read_matlab
from masklight.images.formats.mstar import read_mstar
from masklight.images.formats.npy import read_npy
from masklight.images.formats.pictures import read_jpeg, read_png
from masklight.images.formats.sicd import read_sicd
from masklight.images.formats.tiff import read_tiff
from masklight.images.samples import Samples

Source = Array | bytes | str | os.PathLike[str]

FORMATS: dict[str, tuple[bytes, Callable[[bytes, Limits], Samples]]] = {
    "PNG": (rb"\x89PNG", read_png),
    "JPEG": (rb"\xff\xd8\xff", read_jpeg),
    "TIFF": (rb"II[*+]\x00|MM\x00[*+]", read_tiff),
    "NumPy": (rb"\x93NUMPY", read_npy),
    "MSTAR": (rb"\s{0,8}\[PhoenixHeader", read_mstar),
    "MATLAB": (rb"MATLAB [57]\.\d MAT-file", read_matlab),
    "NITF": (rb"NITF|NSIF", read_sicd),
}


def read_content(source: bytes | str | os.PathLike[str], limits: Limits, field: str) -> bytes:
    if isinstance(source, bytes):
        limits.check("bytes", len(source), field)
        return source
    try:
        limits.check("bytes", Path(source).stat().st_size, field)
        return Path(source).read_bytes()
    except OSError as failure:
        raise InvalidInput(f"{field}: can't read {os.fspath(source)}: {failure.strerror}") from None


def read_samples(source: Source, limits: Limits, field: str = "image") -> Samples:
    """An array, a file's path or a file's bytes. `field` names it in errors."""
    if isinstance(source, bytes | str | os.PathLike):
        samples = _decode(read_content(source, limits, field), limits, field)
    else:
        samples = Samples(np.asarray(source), "array")
        limits.check_shape(samples.values.shape, field)
        limits.check("bytes", samples.values.nbytes, field)
    if samples.values.dtype.kind not in "buifc":
        raise InvalidInput(f"{field}: give an array of numbers or a file, not {samples.values.dtype} values")
    if not samples.values.size:
        raise InvalidInput(f"{field}: it has no pixels")
    return samples


def _decode(content: bytes, limits: Limits, field: str) -> Samples:
    for name, (signature, read) in FORMATS.items():
        if re.match(signature, content):
            try:
                return read(content, limits)
            except Exception as failure:  # decoders meet a damaged file with any kind of error
                if isinstance(failure, MasklightError) and type(failure) is not InvalidInput:  # no fault of the file's
                    raise
                raise InvalidInput(f"{field}: can't read this {name} file: {failure!s:.300}") from failure
    raise InvalidInput(
        f"{field}: {'not a PNG, JPEG, TIFF, .npy, .mat, MSTAR or SICD file' if content else 'the file is empty'}"
    )
