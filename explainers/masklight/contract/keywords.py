"""The contract's keys as the keywords of `load`, so that an editor suggests them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from masklight.contract.keys import Alignment, Background, BoxFormat, BoxUnits, DetectorLayout, Fit, Layout, OutputKind

File = str | os.PathLike[str]


class ContractKeywords(TypedDict, total=False):
    labels: Sequence[str] | File
    output: OutputKind
    detector: DetectorLayout
    box_format: BoxFormat
    box_units: BoxUnits
    background: Background
    min_score: float
    nms_iou: float
    fit: Fit
    short_side: int
    align: Alignment
    padding: float
    channels: Literal["gray", "rgb", "bgr"] | int
    scale: float
    mean: float | Sequence[float]
    std: float | Sequence[float]
    sar: Mapping[str, Any]
    layout: Layout
    size: tuple[int, int]
    output_name: str
    extra_inputs: Mapping[str, Any]
    precision: Literal["float32", "float16", "int8"]
    calibration: str
    batch_size: int
    weights_digest: str
    endpoint: str
    concurrency: int
    timeout: float
    token_file: File
    ca: File
    certificate: File
    key: File
