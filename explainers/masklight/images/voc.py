"""The objects of a PASCAL VOC file: upright boxes, or the rotated boxes and outlines of ship data sets such as SSDD."""

import math
from xml.etree import ElementTree

import numpy as np

from masklight.core.arrays import Floats, Size, shape_text
from masklight.core.errors import InvalidInput, LimitExceeded
from masklight_api.box import Box

LONGEST_FILE = 2**22
MOST_CORNERS = 500


def read_voc(content: bytes, size: Size) -> list[tuple[str, Box | Floats]]:
    """Each object's name, with its box or else its corners as [corners, (x, y)]."""
    if len(content) > LONGEST_FILE:
        raise LimitExceeded(f"region: the VOC file is over the limit of {LONGEST_FILE:,} bytes; send a mask")
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as failure:
        raise InvalidInput(f"region: can't read this XML file: {failure}") from None
    if root.find("size") is not None:
        stated = (round(_number(root, "size/height")), round(_number(root, "size/width")))
        if all(stated) and stated != size:
            raise InvalidInput(f"region: the VOC file describes a {shape_text(stated)} image, not {shape_text(size)}")
    return [(item.findtext("name", "").strip(), _shape(item, size)) for item in root.findall("object")]


def _shape(item: ElementTree.Element, size: Size) -> Box | Floats:
    if item.find("bndbox") is None:
        for tag, read in (("rotated_bndbox", _corners), ("robndbox", _turned_box), ("segm", _outline)):
            if (element := item.find(tag)) is not None:
                return read(element)
    left, top, right, bottom = (round(_number(item, f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax"))
    # VOC counts from 1 and includes both ends; annotation tools often overshoot the edge.
    return Box(
        row_start=max(top - 1, 0),
        row_stop=min(bottom, size[0]),
        column_start=max(left - 1, 0),
        column_stop=min(right, size[1]),
    )


def _corners(element: ElementTree.Element) -> Floats:
    return np.array([[_number(element, f"{axis}{corner}") for axis in "xy"] for corner in range(1, 5)])


def _turned_box(element: ElementTree.Element) -> Floats:
    """roLabelImg's form, whose angle is in radians and clockwise."""
    x, y, width, height, angle = (_number(element, name) for name in ("cx", "cy", "w", "h", "angle"))
    upright = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (width / 2, height / 2)
    corners: Floats = upright @ [[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]] + (x, y)
    return corners


def _outline(element: ElementTree.Element) -> Floats:
    points = [(point.text or "").split(",") for point in element]
    if not 3 <= len(points) <= MOST_CORNERS or any(len(point) != 2 for point in points):
        raise InvalidInput(f"region: an outline in the VOC file needs 3 to {MOST_CORNERS} points, each as x,y")
    return np.array([[_finite(text, "segm") for text in point] for point in points])


def _number(element: ElementTree.Element, path: str) -> float:
    return _finite(element.findtext(path, ""), f"{element.tag}/{path}")


def _finite(text: str, place: str) -> float:
    try:
        if abs(number := float(text)) < 1e9:
            return number
    except ValueError:
        pass
    raise InvalidInput(f"region: the VOC file has no number at {place}")
