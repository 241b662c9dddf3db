"""Swaps a model for its int8 or float16 form where the contract asks, if the two agree on masked images."""

import glob
import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from masklight.arrays import Array, Floats
from masklight.case import Case
from masklight.contract.classifier import Classifier
from masklight.contract.reduction import in_float16, in_int8
from masklight.errors import MasklightError, ModelError
from masklight.fills import FillSettings
from masklight.images.chip import prepare_chip
from masklight.limits import Limits
from masklight.masks.separable import random_grids
from masklight.runtime.call import checkpoint, current_call
from masklight.runtime.forwards import Pass
from masklight.runtime.network import runtime_reason
from masklight.runtime.renderer import Renderer

FEWEST_IMAGES, MOST_IMAGES = 4, 16  # half set int8's ranges, and the others check
CALIBRATING_MASKS, CHECKING_MASKS = 2, 24  # for each image and fill
LARGEST_ERROR = 0.3  # of the log-odds' spread under masking, which leaves them a correlation of about 0.96
LARGEST_SHIFT = 0.05  # of the top class's probability, on average


def at_asked_precision(full: Classifier) -> Classifier:
    precision = full.keys.precision
    if precision is None or precision == full.precision:
        return full
    if full.precision != "float32":
        raise ModelError(f"precision: {full.name} is {full.precision}, and only float32 can be made {precision}")
    paths = _calibration_files(full)
    cases = [_open_case(full, path) for path in paths]
    for reduced, error, shift in _attempts(full, precision, cases):
        if reduced.precision != precision:
            raise ModelError(f"precision: {full.name} has no operator that can be made {precision}; leave the key out")
        found = f"its log-odds under masks are off by {error:.1%} of their spread, and its scores by {shift:.3f}"
        if error <= LARGEST_ERROR and shift <= LARGEST_SHIFT:
            digests = tuple(hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if precision == "int8")
            reasons = full.reasons | {"precision": found}
            return replace(reduced, files=(*full.files, *paths), reasons=reasons, calibration_digests=digests)
    allowed = f"{LARGEST_ERROR:.0%} and {LARGEST_SHIFT} are allowed"
    raise ModelError(f"precision: in {precision}, {full.name} is another model: {found}, where {allowed}")


def _attempts(full: Classifier, precision: str, cases: list[Case]) -> Iterator[tuple[Classifier, float, float]]:
    def int8(weight_bits: int) -> onnx.ModelProto:
        return in_int8(full.model, full.folder, (feed for case in cases[::2] for feed in _feeds(case)), weight_bits)

    try:
        # Eight bits are truer, but may saturate on an x86 without VNNI.
        for graph in map(int8, (8, 7)) if precision == "int8" else [in_float16(full.model, full.folder)]:
            network = replace(full.network, sessions=full.network.device.open_sessions(graph))
            reduced = replace(full, model=graph, network=network)
            yield reduced, *_disagreement(cases[1::2], reduced)
    except Exception as failure:  # onnx and onnxruntime have many ways to reject a graph
        checkpoint()
        raise ModelError(f"precision: {full.name} doesn't run in {precision}: {runtime_reason(failure)}") from failure


def _calibration_files(model: Classifier) -> list[Path]:
    pattern = (model.keys.calibration or "").replace("\\", "/")
    names = glob.glob(pattern, root_dir=model.folder, recursive=True)  # noqa: PTH207 - pathlib finds hidden files too
    paths = [model.folder / name for name in sorted(names) if (model.folder / name).is_file()]
    if len(paths) < FEWEST_IMAGES:
        raise ModelError(
            f"calibration: precision needs a pattern for at least {FEWEST_IMAGES} typical images, such as "
            f'"chips/*.png"; {pattern!r} matches {len(paths)}'
        )
    return [paths[index] for index in np.random.default_rng(0).permutation(len(paths))[:MOST_IMAGES]]


def _open_case(model: Classifier, path: Path) -> Case:
    try:
        return Case(model, prepare_chip(path, model, Limits(), None, None), current_call(), Limits())
    except MasklightError as failure:
        raise ModelError(f"calibration: {path.name}: {failure}") from None


def _passes(case: Case, masks: int) -> list[Pass]:
    grids = random_grids(np.random.default_rng(0), masks, case.size, min(8, *case.size), 0.6)
    return [(grids, case.fill(name, FillSettings())) for name in ("blur", "zero")]


def _feeds(case: Case) -> Iterator[dict[str, Array]]:
    """The image and masked copies of it, since a mask's edges drive a network beyond its usual range."""
    spec, network = case.classifier.input, case.classifier.network
    yield {spec.name: spec.arrange(np.repeat(case.chip.tensor[None], network.fixed_batch or 1, axis=0))}
    for masks, fill in _passes(case, CALIBRATING_MASKS):
        renderer = Renderer(network.device, spec, masks, case.chip.tensor, fill)
        for rows, _ in network.runs(np.arange(len(masks)), batch_size=1):
            yield {spec.name: renderer.render(rows).numpy().copy()}


def _disagreement(cases: list[Case], reduced: Classifier) -> tuple[float, float]:
    def masked_log_odds(case: Case) -> Floats:
        by_fill = case.forward(_passes(case, CHECKING_MASKS), case.read_log_odds).reshape(-1, CHECKING_MASKS)
        centred: Floats = by_fill - by_fill.mean(axis=1, keepdims=True)  # no map depends on the level
        return centred

    twins = [Case(reduced, case.chip, current_call(), case.limits, case.top.classes) for case in cases]
    expected, found = (np.array([masked_log_odds(case) for case in each]) for each in (cases, twins))
    shifts = [abs(case.scores - twin.scores) for case, twin in zip(cases, twins, strict=True)]
    return float((found - expected).std() / (expected.std() or 1)), float(np.mean(shifts))
