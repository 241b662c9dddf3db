"""k-means that gives the same clusters on any number of cores, and can be cancelled."""

import functools

import numpy as np
from threadpoolctl import ThreadpoolController

from masklight.core.arrays import Booleans, Floats
from masklight.core.call import checkpoint

MOST_ITERATIONS = 300  # scikit-learn's default
WORK_AT_ONCE = 2**31  # vectors × their length × clusters × iterations, between two checkpoints
SEEDING_WORK = 2**26  # the same for k-means++, which is slower


@functools.cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def k_means(vectors: Floats, most: int, seed: int) -> Booleans:
    """[clusters, vectors] membership, largest cluster first. Fewer distinct vectors give fewer clusters."""
    from sklearn.cluster import KMeans  # takes most of a second, and only C-RISE needs it

    cost = max(vectors.shape[1], 16) * most  # of one vector in one iteration
    first = vectors[: max(most, SEEDING_WORK // cost)]
    distinct = len(np.unique((first @ np.random.default_rng(0).random((vectors.shape[1],), np.float32)).round(4)))
    iterations = min(MOST_ITERATIONS, max(2, WORK_AT_ONCE // (cost * len(vectors))))
    means = KMeans(min(most, distinct), n_init=1, max_iter=iterations, random_state=seed % 2**32)
    with _openmp().limit(limits=1):
        means.fit(first)
        for _ in range(0, MOST_ITERATIONS, iterations):
            if means.n_iter_ < iterations and len(means.labels_) == len(vectors):
                break
            checkpoint()
            means.set_params(init=means.cluster_centers_).fit(vectors)
    found, sizes = np.unique(means.labels_, return_counts=True)
    membership: Booleans = means.labels_ == found[np.argsort(-sizes, kind="stable"), None]
    return membership
