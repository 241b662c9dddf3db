"""The peers. Each makes a map from a classifier, an image as [channels, height, width], a fill, a class and a seed.

Each imports its own library, so that a process's memory is one peer's alone. As a program, this serves peers.py.
"""

import functools
import itertools
import os
import sys
from multiprocessing.connection import Connection

import numpy as np
import onnxruntime as ort
from scipy import special

BATCH = 32
os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": ""}


class Classifier:
    """One onnxruntime session, as a function from images to probabilities that counts its forwards."""

    def __init__(self, path, threads):
        options = ort.SessionOptions()
        options.intra_op_num_threads = self.threads = threads
        # Between runs, spinning threads would take the cores from the peer's own work.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self.forwards = 0

    def __call__(self, images):
        self.forwards += len(images)
        (logits,) = self._session.run(None, {"image": np.ascontiguousarray(images, np.float32)})
        return special.softmax(logits, axis=1)

    def channels_last(self, images):
        return self(np.asarray(images).transpose(0, 3, 1, 2))


def xaitk_rise(classify, image, fill, target, seed, *, masks, grid):
    from smqtk_classifier import ClassifyImage
    from xaitk_saliency.impls.gen_image_classifier_blackbox_sal.rise import RISEStack

    class OneClass(ClassifyImage):
        """It would otherwise make a map for every class."""

        def get_labels(self):
            return [target]

        def classify_images(self, images):
            images = iter(images)
            while batch := list(itertools.islice(images, BATCH)):
                yield from ({target: score} for score in classify.channels_last(batch)[:, target])

        def get_config(self):
            return {}

    explainer = RISEStack(masks, grid, 0.5, seed=seed, threads=classify.threads if classify.threads > 1 else 0)
    explainer.fill = fill.transpose(1, 2, 0)
    return explainer(np.ascontiguousarray(image.transpose(1, 2, 0)), OneClass())[0]


def dianna_rise(classify, image, fill, target, seed, *, masks, grid):
    """It takes no fill."""
    from dianna.methods.rise_image import RISEImage
    from dianna.utils import predict

    predict.tqdm = _no_progress_bar
    np.random.seed(seed)
    explainer = RISEImage(masks, grid, 0.5, axis_labels={0: "channels"})  # a given p saves it 900 forwards
    return explainer.explain(lambda images: classify(images)[:, [target]], image, [0], batch_size=BATCH)[0]


def xplique_rise(classify, image, fill, target, seed, *, masks, grid):
    import tensorflow as tf
    from xplique.attributions import Rise

    tf.random.set_seed(seed)
    hidden = tf.constant(fill.transpose(1, 2, 0))
    explainer = Rise(_one_class(classify, target), BATCH, nb_samples=masks, grid_size=grid, mask_value=hidden)
    return _xplique_map(explainer, image)


def xplique_hsic(classify, image, fill, target, seed, *, masks, grid):
    """Its design is a Sobol sequence, which takes no seed."""
    from xplique.attributions import HsicAttributionMethod

    def over_fill(picture):
        return lambda kept: kept * picture + (1 - kept) * fill.transpose(1, 2, 0)

    explainer = HsicAttributionMethod(
        _one_class(classify, target), grid, masks, perturbation_function=over_fill, batch_size=BATCH
    )
    return _xplique_map(explainer, image)


def _one_class(classify, target):
    return lambda images: classify.channels_last(images)[:, [target]]


def _xplique_map(explainer, image):
    return np.asarray(explainer(image.transpose(1, 2, 0)[None], np.ones((1, 1), np.float32)))[0, ..., 0]


def lime(classify, image, fill, target, seed, *, masks, **slic_settings):
    """With SLIC, as its default, quickshift, finds next to no fragments on a chip."""
    from lime import lime_image
    from skimage.segmentation import slic

    lime_image.tqdm = _no_progress_bar
    picture = image.transpose(1, 2, 0)
    unit = (picture - picture.min()) / np.ptp(picture)
    segments = slic(unit, start_label=0, **slic_settings)
    explanation = lime_image.LimeImageExplainer(feature_selection="none", random_state=seed).explain_instance(
        picture,
        classify.channels_last,
        labels=[target],
        top_labels=None,
        hide_color=fill.transpose(1, 2, 0),
        num_samples=masks,
        batch_size=BATCH,
        segmentation_fn=lambda _: segments,
    )
    return np.array([weight for _, weight in sorted(explanation.local_exp[target])])[segments]


def captum_occlusion(classify, image, fill, target, seed, *, windows):
    """`windows` fit side by side along the image, and each step is a third of one."""
    import torch
    from captum.attr import Occlusion

    torch.set_num_threads(classify.threads)
    channels, side = len(image), round(image.shape[1] / windows)
    explainer = Occlusion(lambda images: torch.from_numpy(classify(images.numpy())))
    return explainer.attribute(
        torch.from_numpy(image[None].copy()),
        sliding_window_shapes=(channels, side, side),
        strides=(channels, round(side / 3), round(side / 3)),
        baselines=torch.from_numpy(fill[None]),
        target=target,
        perturbations_per_eval=BATCH,
    )[0, 0].numpy()


def _no_progress_bar(items, **_):
    return items


def serve(connection):
    open_classifier = functools.cache(Classifier)
    while True:
        model, threads, function, arguments, settings = connection.recv()
        classify = open_classifier(model, threads)
        before = classify.forwards
        connection.send((np.asarray(globals()[function](classify, *arguments, **settings)), classify.forwards - before))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
