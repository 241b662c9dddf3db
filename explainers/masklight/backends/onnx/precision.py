"""Swaps a model for its int8 or float16 form where the contract asks, if the two agree on masked images."""

import glob
import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from masklight.backends.onnx.black_box import OnnxBlackBox, precision_of
from masklight.backends.onnx.reduction import in_float16, in_int8
from masklight.core.arrays import Array, Floats
from masklight.core.call import checkpoint, current_call
from masklight.core.errors import MasklightError, ModelError
from masklight.core.limits import Limits
from masklight.devices.failures import runtime_reason
from masklight.images.chip import Chip, prepare_chip
from masklight.perturbations.fills import Fills, FillSettings
from masklight.perturbations.renderer import Renderer
from masklight.perturbations.separable import random_grids

FEWEST_IMAGES, MOST_IMAGES = 4, 16  # half set int8's ranges, and the others check
FILLS = ("blur", "zero")
CALIBRATING_MASKS, CHECKING_MASKS = 2, 24  # for each image and fill
LARGEST_ERROR = 0.3  # of the log-odds' spread under masking, which leaves them a correlation of about 0.96
LARGEST_SHIFT = 0.05  # of the top class's probability, on average


def at_asked_precision(full: OnnxBlackBox) -> OnnxBlackBox:
    precision = full.keys.precision
    if precision is None or precision == full.precision:
        return full
    if full.precision != "float32":
        raise ModelError(f"precision: {full.name} is {full.precision}, and only float32 can be made {precision}")
    if full.detects:
        raise ModelError("precision: only a classifier's can be checked; export the detector at that precision")
    paths = _calibration_files(full)
    chips = [_read_chip(full, path) for path in paths]
    attempts = _attempts(full, precision, chips)
    reduced, error, shift = min(attempts, key=lambda attempt: (not _passes(*attempt[1:]), attempt[1]))
    if reduced.precision != precision:
        raise ModelError(f"precision: {full.name} has no operator that can be made {precision}; leave the key out")
    found = f"its log-odds under masks are off by {error:.1%} of their spread, and its scores by {shift:.3f}"
    if not _passes(error, shift):
        allowed = f"{LARGEST_ERROR:.0%} and {LARGEST_SHIFT} are allowed"
        raise ModelError(f"precision: in {precision}, {full.name} is another model: {found}, where {allowed}")
    digests = tuple(hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if precision == "int8")
    reasons = full.reasons | {"precision": found}
    return replace(reduced, files=(*full.files, *paths), reasons=reasons, calibration_digests=digests)


def _passes(error: float, shift: float) -> bool:
    return error <= LARGEST_ERROR and shift <= LARGEST_SHIFT


def _attempts(full: OnnxBlackBox, precision: str, chips: list[Chip]) -> Iterator[tuple[OnnxBlackBox, float, float]]:
    def int8(weight_bits: int) -> onnx.ModelProto:
        feeds = ({full.input.name: batch} for chip in chips[::2] for batch in _batches(full, chip, CALIBRATING_MASKS))
        return in_int8(full.model, full.folder, feeds, weight_bits)

    try:
        # Eight bits are truer, but may saturate on an x86 without VNNI.
        for graph in map(int8, (8, 7)) if precision == "int8" else [in_float16(full.model, full.folder)]:
            network = replace(full.network, sessions=full.network.device.open_sessions(graph))
            reduced = replace(full, model=graph, network=network, precision=precision_of(graph.graph, full.input))
            yield reduced, *_disagreement(full, reduced, chips[1::2])
    except Exception as failure:  # onnx and onnxruntime have many ways to reject a graph
        checkpoint()
        raise ModelError(f"precision: {full.name} doesn't run in {precision}: {runtime_reason(failure)}") from failure


def _calibration_files(model: OnnxBlackBox) -> list[Path]:
    pattern = (model.keys.calibration or "").replace("\\", "/")
    names = glob.glob(pattern, root_dir=model.folder, recursive=True)  # noqa: PTH207 - pathlib finds hidden files too
    paths = [model.folder / name for name in sorted(names) if (model.folder / name).is_file()]
    if len(paths) < FEWEST_IMAGES:
        raise ModelError(
            f"calibration: precision needs a pattern for at least {FEWEST_IMAGES} typical images, such as "
            f'"chips/*.png"; {pattern!r} matches {len(paths)}'
        )
    return [paths[index] for index in np.random.default_rng(0).permutation(len(paths))[:MOST_IMAGES]]


def _read_chip(model: OnnxBlackBox, path: Path) -> Chip:
    try:
        return prepare_chip(path, model.input, model.keys, Limits())
    except MasklightError as failure:
        raise ModelError(f"calibration: {path.name}: {failure}") from None


def _batches(model: OnnxBlackBox, chip: Chip, count: int) -> Iterator[Array]:
    """The image and masked copies of it, one in each batch. A mask's edges drive a network beyond its usual range."""
    spec, network = model.input, model.network
    yield spec.arrange(np.repeat(chip.tensor[None], network.fixed_batch or 1, axis=0))
    masks = random_grids(np.random.default_rng(0), count, chip.size, min(8, *chip.size), 0.6)
    for fill in FILLS:
        renderer = Renderer(network.device, spec, masks, chip.tensor, Fills(chip, spec).one(fill, FillSettings()))
        for row in range(count):
            yield renderer.render(np.full(network.fixed_batch or 1, row)).numpy().copy()


def _disagreement(full: OnnxBlackBox, reduced: OnnxBlackBox, chips: list[Chip]) -> tuple[float, float]:
    """How far the top class's log-odds under masks differ, relative to their spread, and its probability."""

    def outputs_of_both(batch: Array) -> list[Floats]:
        return [model.network.run(batch).reshape(-1, full.output.columns)[0] for model in (full, reduced)]

    log_odds, shifts = [], []
    for chip in chips:
        rows = current_call().map(full.network.workers, outputs_of_both, _batches(full, chip, CHECKING_MASKS))
        outputs = np.array(list(rows))  # [images, the two models, classes]
        unmasked = full.output.probabilities(outputs[0])
        top = int(unmasked[0].argmax())
        shifts.append(abs(unmasked[0, top] - unmasked[1, top]))
        masked = np.array([full.output.log_odds(outputs[1:, model], [[top]]) for model in range(2)])
        by_fill = masked.reshape(2, len(FILLS), CHECKING_MASKS)
        log_odds.append(by_fill - by_fill.mean(axis=2, keepdims=True))  # no map depends on the level
    expected, found = np.stack(log_odds, axis=1)
    return float((found - expected).std() / (expected.std() or 1)), float(np.mean(shifts))
