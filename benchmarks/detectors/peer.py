"""xaitk-saliency's D-RISE, on a detector that is batched and decoded as quickly as we can make it."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
from scipy import ndimage
from smqtk_detection import DetectImageObjects
from smqtk_image_io import AxisAlignedBoundingBox
from xaitk_saliency.impls.gen_detector_prop_sal.drise_scoring import DRISEScoring
from xaitk_saliency.impls.gen_object_detector_blackbox_sal.drise import DRISEStack

FILLS = {
    "zero": lambda image: None,
    "mean": lambda image: np.broadcast_to(image.mean(axis=(0, 1)), image.shape).astype(np.uint8),
    "blur": lambda image: ndimage.gaussian_filter(image, 10, axes=(0, 1)),
}
BATCH, MOST_PROPOSALS, LEAST_CONFIDENCE = 4, 30, 0.05


class Detector(DetectImageObjects):
    """Given one class's score for a box, xaitk takes it for the objectness, so confidence counts in its map."""

    def __init__(self, model):
        self._model = model.black_box

    def get_config(self):
        return {}

    def detect_objects(self, images):
        images, cores = iter(images), joblib.cpu_count()
        with ThreadPoolExecutor(cores) as threads:
            while batches := [batch for _ in range(cores) if (batch := list(itertools.islice(images, BATCH)))]:
                yield from itertools.chain.from_iterable(threads.map(self._detect, batches))

    def _detect(self, batch):
        model, size = self._model, batch[0].shape[:2]
        pixels = np.stack(batch).reshape(len(batch), *size, -1).transpose(0, 3, 1, 2) / np.float32(255)
        proposals = model.output.proposals(model.network.run(model.input.arrange(model.input.normalise(pixels))))
        return [
            [
                self._as_detection(model.input.from_shares(edges[:, index], size), classes[index], confidences[index])
                for index in np.argsort(-confidences)[:MOST_PROPOSALS]
                if confidences[index] > LEAST_CONFIDENCE
            ]
            for edges, confidences, classes in zip(proposals.edges, *proposals.strongest(), strict=True)
        ]

    def _as_detection(self, edges, index, confidence):
        scores = dict.fromkeys(range(self._model.output.classes), 0.0) | {index: float(confidence)}
        return AxisAlignedBoundingBox(edges[:2], edges[2:]), scores


def d_rise(model, image, targets, *, masks, grid, fill):
    explainer = DRISEStack(masks, grid, 0.5, seed=0, fill=FILLS[fill](image), threads=joblib.cpu_count())
    classes = np.eye(len(model.labels))[[each.class_index for each in targets]]
    return explainer.generate(image, np.array([each.xyxy for each in targets]), classes, Detector(model))


def on_masks(model, image, targets, masks):
    """Its scoring of our masks, with every proposal's objectness and class scores."""
    black_box, size = model.black_box, image.shape[:2]

    def proposals(pixels):
        planes = np.atleast_3d(pixels).transpose(2, 0, 1)[None].astype(np.float32) / 255
        table = black_box.network.run(black_box.input.arrange(black_box.input.normalise(planes)))[0].T
        edges = np.array([black_box.input.from_shares(each, size) for each in table[:, :4]]).clip(0, 2 * size[::-1])
        objectness = table[:, 4] if black_box.output.has_objectness else table[:, 5:].max(axis=1)
        return np.column_stack([edges, objectness, table[:, 5:]]).astype(np.float32)

    own = proposals(image)
    references = own[[np.abs(own[:, :4] - each.xyxy).sum(axis=1).argmin() for each in targets]]
    references[:, 4] = 1
    masked = np.stack([proposals(image * (mask if image.ndim == 2 else mask[..., None])) for mask in masks])
    return DRISEScoring().generate(references, masked, masks.astype(np.float32))
