"""The kinds of black box. A backend is a module with `accepts` and `load`."""

from collections.abc import Mapping
from typing import Any, Protocol

from masklight.backends import function, torch
from masklight.backends.black_box import BlackBox
from masklight.backends.onnx import backend as onnx_backend
from masklight.backends.remote import backend as remote_backend
from masklight.core.errors import ModelError


class Backend(Protocol):
    def accepts(self, source: object, /) -> bool: ...

    def load(self, source: Any, keywords: Mapping[str, Any], device: str, /) -> BlackBox:
        """`keywords` are keys of the contract."""


# The first that accepts a source loads it.
BACKENDS: list[Backend] = [remote_backend, onnx_backend, torch, function]


def load_black_box(source: object, keywords: Mapping[str, Any], device: str) -> BlackBox:
    for backend in BACKENDS:
        if backend.accepts(source):
            return backend.load(source, keywords, device)
    raise ModelError(
        f"can't load {source!r:.40}; give an .onnx file, a .toml with an endpoint, a function or a PyTorch module"
    )
