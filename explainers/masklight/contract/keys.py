"""The `.toml` file beside a model, which says what the graph cannot."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from masklight.errors import ModelError
from masklight.schema import AnyCase, Count, OneOrMany, Schema

OutputKind = Literal["logits", "probabilities", "log-probabilities", "multilabel-logits"]
Layout = Literal["nchw", "nhwc", "nhw", "chw", "hwc", "hw"]
Direction = Literal["up", "left", "down", "right"]  # each a quarter turn anticlockwise from the last
Positive = Annotated[float, Field(gt=0)]


class Sar(Schema):
    """How radar samples become pixels."""

    detect: Annotated[Literal["magnitude", "intensity", "quarter-power", "db"], AnyCase]
    clip: tuple[float, float]
    samples: Annotated[Literal["amplitude", "intensity", "db", "iq"], AnyCase] = "amplitude"
    shadows: Annotated[Direction | None, AnyCase] = None

    @field_validator("clip")
    @classmethod
    def _ascends(cls, clip: tuple[float, float]) -> tuple[float, float]:
        if clip[0] >= clip[1]:
            raise ValueError("should be [low, high] with low below high")
        return clip


class Keys(Schema):
    labels: tuple[Annotated[str, BeforeValidator(str)], ...] | None = None
    output: Annotated[OutputKind | None, AnyCase] = None
    fit: Annotated[Literal["resize-crop", "center-crop", "resize"] | None, AnyCase] = None
    short_side: Count | None = None
    channels: Annotated[Literal["gray", "rgb", "bgr"] | None, AnyCase] = None
    scale: Positive | None = None
    mean: Annotated[tuple[float, ...], OneOrMany] = (0.0,)
    std: Annotated[tuple[Positive, ...], OneOrMany] = (1.0,)
    sar: Sar | None = None
    layout: Annotated[Layout | None, AnyCase] = None
    size: tuple[Count, Count] | None = None
    output_name: str | None = None
    extra_inputs: dict[str, bool | float | list[float] | list[list[float]]] = Field(default_factory=dict)
    precision: Annotated[Literal["float32", "float16", "int8"] | None, AnyCase] = None
    calibration: str | None = None
    batch_size: Count | None = None
    weights_digest: Annotated[str | None, AnyCase] = None


def read_keys(path: Path) -> tuple[Keys, list[Path]]:
    """The keys, and the files that they depend on."""
    files = [path]
    if not (path.exists() or path.is_symlink()):
        return Keys(), files
    try:
        values = tomllib.loads(_read_text(path))
        if isinstance(values.get("labels"), str):
            files.append(path.parent / values["labels"].replace("\\", "/"))
            values["labels"] = _read_labels(files[-1])
        return Keys.parse(values, ModelError), files
    except (tomllib.TOMLDecodeError, ModelError) as failure:
        raise ModelError(f"{path.name}: {failure}") from None


def _read_labels(path: Path) -> list[str]:
    labels = [line.strip() for line in _read_text(path).rstrip().split("\n")]
    if "" in labels:
        raise ModelError(f"labels: line {labels.index('') + 1} of {path.name} is empty; give one label a line")
    return labels


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ModelError(f"{path.name} isn't UTF-8 text; save it as UTF-8") from None
    except OSError as failure:
        raise ModelError(f"can't read {path.name}: {failure.strerror}") from None
