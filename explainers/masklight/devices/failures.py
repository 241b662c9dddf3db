"""onnxruntime's exceptions, as errors that a user can read."""

import re

from masklight.core.errors import ModelError

# onnxruntime has no exception class for it, so go by what its arena, CUDA, cuDNN, cuBLAS and C++ say.
OUT_OF_MEMORY = re.compile(r"Failed to allocate memory|Available memory of|out of memory|ALLOC\w*_FAILED|bad.alloc")


class OutOfMemory(ModelError):
    pass


def run_failure(failure: Exception) -> ModelError:
    if OUT_OF_MEMORY.search(str(failure)):
        return OutOfMemory(f"the device ran out of memory: {runtime_reason(failure)}")
    return ModelError(f"the model failed on this input: {runtime_reason(failure)}")


def runtime_reason(failure: Exception) -> str:
    """onnxruntime's message without the source paths in it."""
    words = [word for word in str(failure).split() if not word.startswith("/") or "." not in word]
    return " ".join(words)[:600]
