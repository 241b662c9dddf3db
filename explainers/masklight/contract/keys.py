"""A contract's keys: what a model can't say of itself. They come from a `.toml` file, or as keywords."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, field_validator

from masklight.core.errors import ModelError
from masklight.core.schema import AnyCase, Count, OneOrMany, Schema

OutputKind = Literal["logits", "probabilities", "log-probabilities", "multilabel-logits"]
Layout = Literal["nchw", "nhwc", "nhw", "chw", "hwc", "hw"]
Direction = Literal["up", "left", "down", "right"]  # each a quarter turn anticlockwise from the last
Fit = Literal["resize-crop", "center-crop", "resize", "letterbox"]
Alignment = Literal["centre", "top-left"]
DetectorLayout = Literal["yolov8", "yolov5", "yolox", "detr", "boxes-scores", "end-to-end"]
BoxFormat = Literal["xyxy", "yxyx", "cxcywh", "xywh"]
BoxUnits = Literal["pixels", "shares"]
Background = Literal["first", "last", "none"]
Share = Annotated[float, Field(gt=0, le=1)]
Positive = Annotated[float, Field(gt=0)]

IF_DETECTOR = f"if it is a detector, set the key detector to one of {', '.join(get_args(DetectorLayout))}"
CHANNEL_COUNTS = {"gray": 1, "rgb": 3, "bgr": 3}
DETECTOR_KEYS = ("box_format", "box_units", "background", "min_score", "nms_iou")
CREDENTIAL_FILES = ("token_file", "ca", "certificate", "key")
CONNECTION_KEYS = ("endpoint", "concurrency", "timeout", *CREDENTIAL_FILES)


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


class Contract(Schema):
    labels: tuple[Annotated[str, BeforeValidator(str)], ...] | None = None
    output: Annotated[OutputKind | None, AnyCase] = None
    detector: Annotated[DetectorLayout | None, AnyCase] = None
    box_format: Annotated[BoxFormat | None, AnyCase] = None
    box_units: Annotated[BoxUnits | None, AnyCase] = None
    background: Annotated[Background | None, AnyCase] = None
    min_score: Share | None = None
    nms_iou: Share | None = None
    fit: Annotated[Fit | None, AnyCase] = None
    short_side: Count | None = None
    align: Annotated[Alignment | None, AnyCase] = None
    padding: Annotated[float, Field(ge=0, le=1)] | None = None
    channels: Annotated[Literal["gray", "rgb", "bgr"] | Count | None, AnyCase] = None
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
    endpoint: str | None = None
    concurrency: Annotated[int, Field(ge=1, le=256)] | None = None
    timeout: Positive | None = None
    token_file: str | None = None
    ca: str | None = None
    certificate: str | None = None
    key: str | None = None


def read_keys(path: Path | None, keywords: Mapping[str, Any]) -> tuple[Contract, list[Path]]:
    """The file's keys, if it exists, overridden by `keywords`; and the files that they depend on."""
    given = {key: value for key, value in keywords.items() if value is not None}
    files = [path] if path else []
    if not (path and (path.exists() or path.is_symlink())):
        return Contract.parse(_with_files(given, Path(), files), ModelError), files
    try:
        stored = {key: value for key, value in tomllib.loads(read_text(path)).items() if key not in given}
        values = _with_files(stored, path.parent, files) | _with_files(given, Path(), files)
        return Contract.parse(values, ModelError), files
    except (tomllib.TOMLDecodeError, ModelError) as failure:
        raise ModelError(f"{path.name}: {failure}") from None


def refuse_connection_keys(keys: Contract) -> None:
    if given := [key for key in CONNECTION_KEYS if getattr(keys, key)]:
        raise ModelError(f"{given[0]}: this key is for a remote model, whose .toml has no .onnx of the same name")


def refuse_detector_keys(keys: Contract) -> None:
    if given := [key for key in DETECTOR_KEYS if getattr(keys, key)]:
        raise ModelError(f"{given[0]}: this key is for a detector; name its layout in the key detector")


def _with_files(values: Mapping[str, Any], folder: Path, files: list[Path]) -> dict[str, Any]:
    """Reads a file of labels, adding it to `files`, and makes the credentials' paths absolute."""
    resolved = dict(values)
    for key in ("labels", *CREDENTIAL_FILES):
        if isinstance(values.get(key), str | os.PathLike):
            file = folder / str(values[key]).replace("\\", "/")
            if key == "labels":
                files.append(file)
            resolved[key] = _read_labels(file) if key == "labels" else str(file.absolute())
    return resolved


def _read_labels(path: Path) -> list[str]:
    labels = [line.strip() for line in read_text(path).rstrip().split("\n")]
    if "" in labels:
        raise ModelError(f"labels: line {labels.index('') + 1} of {path.name} is empty; give one label a line")
    return labels


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ModelError(f"{path.name} isn't UTF-8 text; save it as UTF-8") from None
    except OSError as failure:
        raise ModelError(f"can't read {path.name}: {failure.strerror}") from None
