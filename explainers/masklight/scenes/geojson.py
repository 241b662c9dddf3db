"""A scene's detections as GeoJSON (RFC 7946), in longitude and latitude."""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from masklight.core.arrays import Size
from masklight.scenes.grid import Grid
from masklight.scenes.sites import Explained
from masklight_api import Box

DECIMALS = 9  # of a degree: a tenth of a millimetre


@contextlib.contextmanager
def writing_geojson(path: Path, size: Size, grid: Grid) -> Iterator[Callable[[Explained], None]]:
    features: list[str] = []
    yield lambda explained: features.append(json.dumps(_feature(explained, len(features) + 1, size, grid)))
    path.write_text('{"type": "FeatureCollection", "features": [\n' + ",\n".join(features) + "\n]}\n", encoding="utf-8")


def _feature(explained: Explained, number: int, size: Size, grid: Grid) -> dict[str, Any]:
    result, made = explained.result, explained.explanation
    own = {
        "number": number,
        "class": result.label,
        "score": result.score,
        "stability": result.stability,
        "informative": result.informative,
        **(asdict(result.box) if result.box else {}),
        "method": made and made.method,
        "model_digest": made and made.provenance.model_digest,
        "warnings": "; ".join(result.warnings) or None,
        "error": result.error and f"{result.name}: {result.error}",
    }
    theirs = {f"input_{key}" if key.lower() in own else key: value for key, value in result.properties.items()}
    is_placed = grid.on_earth and result.box and min(result.box.clipped(size).size) > 0
    geometry = _geometry(result.box, grid) if result.box and is_placed else None
    return {"type": "Feature", "geometry": geometry, "properties": own | theirs}


def _geometry(box: Box, grid: Grid) -> dict[str, Any] | None:
    left, top, right, bottom = box.column_start, box.row_start, box.column_stop, box.row_stop
    corners = [(left, top), (left, bottom), (right, bottom), (right, top), (left, top)]
    points = grid.to_lon_lat(np.array([(left + 0.5, top + 0.5)] if box.size == (1, 1) else corners, float))
    if not np.isfinite(points).all():
        return None
    points[:, 0] = np.unwrap(points[:, 0], period=360)  # or a box on the antimeridian would span the Earth
    if len(points) == 1:
        return {"type": "Point", "coordinates": points[0].round(DECIMALS).tolist()}
    x, y = (points - points[0]).T
    is_anticlockwise = x[:-1] @ y[1:] > x[1:] @ y[:-1]
    return {"type": "Polygon", "coordinates": [points[:: 1 if is_anticlockwise else -1].round(DECIMALS).tolist()]}
