"""The boxes of three published detectors, worked out from their own descriptions with none of the library's code."""

import numpy as np
import onnxruntime as ort
from PIL import Image
from scipy import ndimage


def run(path, planes):
    session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    return [each[0] for each in session.run(None, {session.get_inputs()[0].name: planes[None].astype(np.float32)})]


def suppressed(edges, scores, size, overlap=0.45):
    """Rows of left, top, right, bottom, score and class, from 0.25 on and the strongest first."""
    kept = []
    for index in np.argsort(-scores.max(axis=1)):
        box, score, label = edges[index], scores[index].max(), scores[index].argmax()
        if score >= 0.25 and all(other[5] != label or iou(box, other[:4]) <= overlap for other in kept):
            kept.append([*box, score, label])
    rows = np.reshape(kept, (-1, 6))
    rows[:, :4] = rows[:, :4].clip(0, 2 * size[::-1])
    return rows


def iou(first, second):
    shared = np.prod((np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).clip(0))
    return shared / (sum(np.prod(np.subtract(box[2:], box[:2])) for box in (first, second)) - shared)


def corners(centres, sides):
    return np.hstack([centres - sides / 2, centres + sides / 2])


def yolox(path, image):
    size = image.shape[:2]
    scaled = [int(side * 416 / max(size) + 1e-6) for side in size]
    factors = np.divide(scaled, size)
    canvas = np.full((416, 416, 3), 114.0)
    canvas[: scaled[0], : scaled[1]] = ndimage.zoom(
        image[..., ::-1].astype(float), (*factors, 1), order=1, mode="nearest", grid_mode=True
    )
    (table,) = run(path, canvas.transpose(2, 0, 1))
    cells = np.array([(x, y, stride) for stride in (8, 16, 32) for y, x in np.ndindex(416 // stride, 416 // stride)])
    edges = corners((table[:, :2] + cells[:, :2]) * cells[:, 2:], np.exp(table[:, 2:4]) * cells[:, 2:])
    return suppressed(edges / np.tile(factors[::-1], 2), table[:, 4:5] * table[:, 5:], size)


def ultraface(path, image):
    planes = [
        Image.fromarray(plane.astype(np.float32)).resize((320, 240), Image.BILINEAR)
        for plane in image.transpose(2, 0, 1)
    ]
    scores, edges = run(path, (np.stack(planes) - 127) / 128)
    return suppressed(edges * np.tile(image.shape[1::-1], 2), scores * [0, 1], image.shape[:2])


def yolov8(path, image):
    (table,) = run(path, image[None] / 255)
    return suppressed(corners(table[:2].T, table[2:4].T), table[4:].T, image.shape)
