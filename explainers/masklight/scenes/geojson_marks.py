"""Detections in a GeoJSON file: points or outlines."""

import json
from typing import Any

import numpy as np

from masklight.core.arrays import Floats
from masklight.scenes.grid import LON_LAT
from masklight.scenes.marks import Mark, Marks


def read_geojson(text: str, crs: str | None) -> Marks:
    """Raises ValueError."""
    try:
        document = json.loads(text, parse_constant=lambda _: None)
    except json.JSONDecodeError as failure:
        raise ValueError(f"it isn't valid JSON ({failure}); save one GeoJSON FeatureCollection") from None
    match document:
        case {"type": "FeatureCollection", "features": list(features)}:
            pass
        case {"type": "Feature"}:
            features = [document]
        case {"type": str(), "coordinates": _}:
            features = [{"geometry": document}]
        case _:
            raise ValueError("it is JSON, but no GeoJSON FeatureCollection")
    named = crs or _crs(document.get("crs"))
    marks = [_mark(f"feature {number}", feature) for number, feature in enumerate(features, 1)]
    return Marks(marks, named or LON_LAT, crs_is_default=not named)


def _crs(member: Any) -> str | None:
    """RFC 7946 dropped this member, but GDAL still writes it for anything but longitude and latitude."""
    match member:
        case None:
            return None
        case {"properties": {"name": str(name)}} | str(name):
            return name
        case {"type": "EPSG", "properties": {"code": code}}:
            return f"EPSG:{code}"
    raise ValueError("its crs has no name; give the coordinate system with --crs")


def _mark(name: str, feature: Any) -> Mark:
    feature = feature if isinstance(feature, dict) else {}
    properties = dict(given) if isinstance(given := feature.get("properties"), dict) else {}
    if "id" in feature:
        properties.setdefault("id", feature["id"])
    try:
        return Mark(name, _points(feature.get("geometry")), properties)
    except ValueError, TypeError, OverflowError:
        return Mark(name, None, properties, "its geometry isn't one point or one polygon")


def _points(geometry: Any) -> Floats:
    match geometry:
        case {"type": "GeometryCollection", "geometries": [one]}:
            return _points(one)
        case {"type": "Point", "coordinates": point} | {"type": "MultiPoint", "coordinates": [point]}:
            positions = [point]
        case {"type": "Polygon", "coordinates": [ring, *_]} | {"type": "MultiPolygon", "coordinates": [[ring, *_]]}:
            positions = ring
        case _:
            raise ValueError
    points = np.array([position[:2] for position in positions], float)
    if points.shape[1:] != (2,) or not np.isfinite(points).all():
        raise ValueError
    return points
