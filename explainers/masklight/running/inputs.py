"""What a call brings: its image, regions and targets, checked and made ready for one model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from masklight.backends.black_box import BlackBox
from masklight.core.arrays import Size
from masklight.core.errors import InvalidInput
from masklight.core.limits import Limits
from masklight.images.chip import Chip, prepare_chip
from masklight.images.regions import Regions, read_regions, segmented
from masklight.images.segments import Segments, read_segments
from masklight.objectives import resolve_target
from masklight.objectives.base import Objective
from masklight.running.detections import asked_for
from masklight.version import __version__
from masklight_api import Provenance
from masklight_api.detection import as_detection

DETECTIONS_A_TARGET = 10  # as the limit counts them; an image may well hold hundreds
IMAGE_OPTIONS = ("input", "window", "region", "region_labels", "segment", "segments", "versus")


@dataclass(frozen=True, eq=False)
class Inputs:
    black_box: BlackBox
    chip: Chip
    regions: Regions | None
    limits: Limits
    named_targets: list[Objective]  # with none, the top class is explained
    rival: Objective | None  # the class that `versus` names
    segments: Segments | None

    @property
    def size(self) -> Size:
        return self.chip.size

    @property
    def target_count(self) -> int:
        return len(self.named_targets) or 1

    @property
    def provenance(self) -> Provenance:
        model, conversion = self.black_box, list(self.chip.notes.conversion)
        return Provenance(model.name, model.digest, model.network.place, model.precision, __version__, conversion)


def read_inputs(
    black_box: BlackBox, limits: Limits, image: Any, targets: Sequence[object], options: Mapping[str, Any]
) -> Inputs:
    """Of `options`, it reads the `IMAGE_OPTIONS`."""
    if black_box.detects:
        limits.check(
            "targets", -(-len(targets) // DETECTIONS_A_TARGET), f"targets (of {DETECTIONS_A_TARGET} detections each)"
        )
    else:
        limits.check("targets", len(targets), "targets")
    chip = prepare_chip(image, black_box.input, black_box.keys, limits, options.get("input"), options.get("window"))
    region = options.get("region")
    regions = None if region is None else read_regions(region, options.get("region_labels"), chip, limits)
    if options.get("segment"):
        if regions:
            raise InvalidInput("segment: give a region or ask for the segmentation, not both")
        regions = segmented(chip)
    objectives = [_objective(target, black_box, chip) for target in targets]
    versus, segments = options.get("versus"), options.get("segments")
    rival = None if versus is None else _rival(versus, black_box)
    return Inputs(
        black_box,
        chip,
        regions,
        limits,
        objectives,
        rival,
        None if segments is None else read_segments(segments, chip, limits),
    )


def _objective(target: object, black_box: BlackBox, chip: Chip) -> Objective:
    if detection := as_detection(target):
        return asked_for(detection, black_box, chip)
    return resolve_target(target, black_box.output, black_box.labels)


def _rival(versus: object, black_box: BlackBox) -> Objective:
    try:
        return resolve_target(versus, black_box.output, black_box.labels)
    except InvalidInput as failure:
        raise InvalidInput(f"versus: {str(failure).removeprefix('target: ')}") from None
