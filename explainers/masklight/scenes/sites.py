"""The places in a scene that are to be explained, and what becomes of each."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from masklight.core.arrays import Floats, Size
from masklight.core.errors import InvalidInput
from masklight_api import Box, Detection, Explanation
from masklight_api.box import as_box
from masklight_api.detection import as_detection

FARTHEST = 2**40  # pixels; a point beyond any scene


@dataclass(frozen=True)
class Site:
    """A detection, before it is explained. A centre is a box of one pixel."""

    name: str  # for messages, such as "line 4"
    detection: Detection | None
    properties: dict[str, Any] = field(default_factory=dict)  # the user's other columns
    problem: str = ""  # why it has no detection
    window: Box | None = None  # the chip to take, if that is settled


@dataclass(frozen=True)
class SceneResult:
    """One detection of a scene. If it failed, `error` says why."""

    name: str
    box: Box | None  # in the scene; of one pixel if a centre was given
    window: Box | None = None  # the chip that was explained
    label: str | None = None
    score: float | None = None
    stability: float | None = None
    informative: bool | None = None
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    properties: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Explained:
    """A result while its map is still needed."""

    result: SceneResult
    explanation: Explanation | None = None
    missing: Any = False  # where the window has no data


def box_round(points: Floats) -> Box:
    """The pixel that holds one point, or the nearest box round several. They are x and y, in pixels."""
    points = np.nan_to_num(points, nan=FARTHEST).clip(-FARTHEST, FARTHEST)
    if not np.ptp(points, axis=0).any():
        column, row = map(int, np.floor(points[0] + 1e-3))  # a corner may come back from degrees a hair short
        return Box(row, row + 1, column, column + 1)
    (left, top), (right, bottom) = (map(round, edge.tolist()) for edge in (points.min(axis=0), points.max(axis=0)))
    return Box(top, max(bottom, top + 1), left, max(right, left + 1))


def has_centre_in(box: Box, size: Size) -> bool:
    return 0 <= box.centre[0] < size[0] and 0 <= box.centre[1] < size[1]


def listed_sites(detections: Iterable[Any]) -> list[Site]:
    """Of Detections, boxes, or pairs of a row and a column."""
    sites = []
    for number, each in enumerate(detections, 1):
        if not (found := as_detection(as_box(each) or each)):
            if np.shape(each) != (2,) or np.asarray(each).dtype.kind not in "iuf":
                raise InvalidInput(f"detections: give a file, or Detections, boxes or (row, column), not {each!r:.60}")
            found = Detection(box_round(np.array([each], float)[:, ::-1] + 0.5))
        sites.append(Site(f"detection {number}", found))
    return sites
