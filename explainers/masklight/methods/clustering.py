"""k-means that gives the same clusters on any number of cores."""

import functools

import numpy as np
from threadpoolctl import ThreadpoolController

from masklight.arrays import Booleans, Floats


@functools.cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def k_means(vectors: Floats, most: int, seed: int) -> Booleans:
    """[clusters, vectors] membership, largest cluster first. Fewer distinct vectors give fewer clusters."""
    from sklearn.cluster import KMeans  # takes most of a second, and only C-RISE needs it

    distinct = len(np.unique((vectors @ np.random.default_rng(0).random(vectors.shape[1], np.float32)).round(4)))
    with _openmp().limit(limits=1):
        labels = KMeans(min(most, distinct), n_init=1, random_state=seed % 2**32).fit_predict(vectors)
    found, sizes = np.unique(labels, return_counts=True)
    membership: Booleans = labels == found[np.argsort(-sizes, kind="stable"), None]
    return membership
