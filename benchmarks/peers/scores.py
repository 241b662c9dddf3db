"""Every explainer's maps of a suite's images, and their scores. Nothing here is timed."""

import hashlib

import joblib
import numpy as np

from benchmarks.peers.explainers import Classifier
from benchmarks.support import data

OURS = {"auto, 96 masks": {"masks": 96}, "auto": {}, "auto, 2,000 forwards": {"masks": 1999}}

kept = joblib.Memory(data.OUT / "peers", verbose=0)  # so that a run resumes


@kept.cache(ignore=["model"])
def _peer_map(model, digest, peer, tensor, seed):
    classify = Classifier(model, threads=1)
    return peer.explain(classify, tensor, int(classify(tensor[None]).argmax()), seed, **peer.settings)


def peer_maps(suite, images):
    """A dictionary of maps for each image. A process for each core is the quickest way to them."""
    digest = hashlib.sha256(suite.model.read_bytes()).hexdigest()
    maps = joblib.Parallel(-1, batch_size=1)(
        joblib.delayed(_peer_map)(suite.model, digest, peer, suite.prepare(image), data.seed_of(image))
        for peer in suite.peers  # in this order, because joblib restarts a process that an import has made grow
        for image in images
    )
    names = [peer.name for peer in suite.peers]
    return [dict(zip(names, maps[index :: len(images)], strict=True)) for index in range(len(images))]


@kept.cache(ignore=["client"])
def _our_map(client, model, tensor, options):
    return client.explain(model, tensor, input="model", **options).saliency


@kept.cache(ignore=["client"])
def _overall(client, model, tensor, saliency, protocol):
    target = client.predict(model, tensor, input="model").target
    options = {"target": target, "input": "model", "metrics": ["insertion-deletion"], **protocol}
    return client.evaluate(model, tensor, saliency, **options).overall


def overall_scores(client, suite, images):
    """For each explainer, an [images, 2] array: under the usual fills, and under the suite's other fill."""
    model, scores = suite.model.stem, {}
    (served,) = client.list_models()
    fills = [{}, {"insertion_fill": suite.other_fill, "deletion_fill": suite.other_fill}]
    for image, maps in zip(images, peer_maps(suite, images), strict=True):
        tensor, common = suite.prepare(image), {"seed": data.seed_of(image), "model_digest": served.digest}
        maps |= {name: _our_map(client, model, tensor, options | common) for name, options in OURS.items()}
        for name, saliency in maps.items():
            protocols = (fill | common | {"steps": suite.steps} for fill in fills)
            scores.setdefault(name, []).append([_overall(client, model, tensor, saliency, each) for each in protocols])
    return {name: np.array(rows) for name, rows in scores.items()}
