"""Small detectors whose boxes and scores are known, in each layout of outputs."""

import numpy as np
from scipy.special import expit

from tests.graphs import graph

SIDE = 64
# Left, top, right and bottom. The second nearly repeats the first, and is weaker.
EDGES = np.array([[8, 16, 24, 28], [9, 16, 25, 28], [36, 32, 56, 56], [4, 44, 16, 60]], float)
CLASSES, BIASES, GAIN = [0, 0, 1, 1], [-5, -5.5, -5, -5], 8
CELLS = [(column, row, stride) for stride in (8, 16, 32) for row, column in np.ndindex(SIDE // stride, SIDE // stride)]


def picture(*lit):
    """Dim noise, with those of the boxes bright."""
    image = np.random.default_rng(0).uniform(0.1, 0.2, (SIDE, SIDE)).astype(np.float32)
    for left, top, right, bottom in EDGES[list(lit)].astype(int):
        image[top:bottom, left:right] = 0.9
    return image


def confidence(image, index):
    left, top, right, bottom = EDGES[index].astype(int)
    return expit(GAIN * image[top:bottom, left:right].mean() + BIASES[index])


def with_layout(layout):
    """Each of the four proposals reads its box's brightness. The others, which fill the grids, find nothing."""
    count = 3 * len(CELLS) if layout == "yolov5" else len(CELLS)
    corners, strides = np.hsplit(np.array(CELLS * (count // len(CELLS))), [2])
    edges = np.vstack([EDGES, (np.hstack([corners, corners + 1]) * strides)[len(EDGES) :]])
    weights, biases = np.zeros((SIDE, SIDE, count, 2)), np.full((count, 2), -30.0)
    for index, (left, top, right, bottom) in enumerate(EDGES.astype(int)):
        weights[top:bottom, left:right, index, CLASSES[index]] = GAIN / (bottom - top) / (right - left)
        biases[index, CLASSES[index]] = BIASES[index]
    centred = np.hstack([(edges[:, :2] + edges[:, 2:]) / 2, edges[:, 2:] - edges[:, :2]])
    objectness = "one = Add(nothing, unit) output = Concat<axis = 2>(boxes, one, scores)"
    boxes, outputs, ending = {
        "yolov8": (
            centred,
            "float[N,6,P] output",
            "t = Concat<axis = 2>(boxes, scores) output = Transpose<perm = [0, 2, 1]>(t)",
        ),
        "yolov5": (centred, "float[N,P,7] output", objectness),
        "yolox": (None, "float[N,P,7] output", objectness),
        "detr": (
            centred / SIDE,
            "float[N,P,3] logits, float[N,P,4] pred_boxes",
            "logits = Concat<axis = 2>(raw, nothing) pred_boxes = Identity(boxes)",
        ),
        "boxes-scores": (edges / SIDE, "float[N,P,4] boxes, float[N,P,2] scores", ""),
        "end-to-end": (edges, "float[K,7] output", SUPPRESSION),
    }[layout]
    if layout == "yolox":
        boxes = np.hstack([centred[:, :2] / strides - corners, np.log(centred[:, 2:] / strides)])
    constants = {"unit": 1.0} if ending == objectness else OF_SUPPRESSION if layout == "end-to-end" else {}
    return graph(
        f"(float[N,1,{SIDE},{SIDE}] x) => ({outputs})",
        f"""flat = Flatten(x) sums = Gemm(flat, weights, biases) raw = Reshape(sums, shape) scores = Sigmoid(raw)
            nothing = MatMul(scores, zeros) boxes = Add(nothing, places) {ending}""",
        weights=weights.reshape(SIDE * SIDE, -1),
        biases=biases.ravel(),
        shape=[-1, count, 2],
        zeros=np.zeros((2, 1)),
        places=boxes.astype(float),
        **constants,
    )


# Rows of the image's index, the box, the class and the score, as YOLOv7 exports them.
SUPPRESSION = """by_class = Transpose<perm = [0, 2, 1]>(scores)
    kept = NonMaxSuppression(boxes, by_class, most, overlap, least)
    where = Gather<axis = 1>(kept, image_and_box) box = GatherND(boxes, where) found = GatherND(by_class, kept)
    score = Unsqueeze(found, second) numbers = Cast<to = 1>(kept) image = Gather<axis = 1>(numbers, first)
    class = Gather<axis = 1>(numbers, second) output = Concat<axis = 1>(image, box, class, score)"""
OF_SUPPRESSION = {"most": [9], "overlap": [0.45], "least": [0.1], "image_and_box": [0, 2], "first": [0], "second": [1]}


def of_bright_cells(size="H,W", *, needs_mark=False):
    """In YOLOv8's layout: each bright cell of 16 pixels is a detection, perhaps only if another cell is black."""
    gate = "dark = Mul(mean, falling) darkness = Add(dark, six) mark = Sigmoid(darkness) gate = GlobalMaxPool(mark)"
    return graph(
        f"(float[N,1,{size}] x) => (float[N,5,P] y)",
        f"""mean = AveragePool<kernel_shape = [16, 16], strides = [16, 16]>(x) zero = Sub(mean, mean) one = Exp(zero)
            across = CumSum(one, columns) down = CumSum(one, rows) cells = Concat<axis = 1>(across, down, one, one)
            pixels = Mul(cells, side) boxes = Sub(pixels, half)
            steep = Mul(mean, rising) logit = Sub(steep, six) bright = Sigmoid(logit)
            {gate if needs_mark else "gate = Identity(one)"} score = Mul(bright, gate)
            table = Concat<axis = 1>(boxes, score) y = Reshape(table, shape)""",
        columns=3,
        rows=2,
        side=16.0,
        half=np.array([8.0, 8, 0, 0]).reshape(4, 1, 1),
        rising=10.0,
        six=6.0,
        shape=[0, 5, -1],
        **({"falling": -40.0} if needs_mark else {}),
    )


def with_cells(size, bright=(), black=()):
    """Speckle, with some cells of `of_bright_cells` set, each as its row and column."""
    image = np.random.default_rng(0).uniform(0.25, 0.4, size).astype(np.float32)
    for cells, value in ((bright, 0.9), (black, 0)):
        for row, column in cells:
            image[16 * row : 16 * row + 16, 16 * column : 16 * column + 16] = value
    return image
