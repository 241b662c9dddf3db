"""Every explainer's maps of a suite's images, and their scores under fills that none samples with. Nothing is timed."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import joblib
import numpy as np
from tqdm import tqdm

from benchmarks.maps.peers import peer_process
from benchmarks.support import data
from benchmarks.support.inputs import inputs_of
from masklight.metrics.baselines import baseline_maps
from masklight.metrics.neutral import gap_under
from masklight.metrics.options import MetricOptions
from masklight.running.runner import Runner
from masklight.running.subject import observe

CENTRE = "a map that points at the centre"
FILLS = ("grey", "imputed", "another image")

kept = joblib.Memory(data.OUT / "peers", verbose=0)  # so that a run resumes


def our_name(masks):
    return f"auto, {masks}"


@kept.cache(ignore=["explain", "model"])
def _peer_map(explain, model, digest, peer, case):
    return explain(model, peer, case)[0]


def peer_maps(suite, cases):
    """A dictionary of maps for each case. A process for each core is the quickest way to them."""
    own, digest = threading.local(), suite.model.digest

    def start():
        _, own.explain = processes.enter_context(peer_process(threads=1))

    def maps_of(case):
        return {str(peer): _peer_map(own.explain, suite.path, digest, peer, case) for peer in suite.peers}

    with ExitStack() as processes, ThreadPoolExecutor(joblib.cpu_count(), initializer=start) as threads:
        return list(tqdm(threads.map(maps_of, cases), total=len(cases), disable=None))


@kept.cache(ignore=["model"])
def _scores(model, digest, case, saliency):
    scored = model.evaluate(case.tensor, saliency, target=case.target, input="model", metrics="neutral", seed=case.seed)
    subject, protocol = observe(inputs_of(model, case.tensor, input="model")), MetricOptions(seed=case.seed)
    foreign = gap_under(case.foreign, subject, protocol.ranks(saliency), protocol, Runner(subject))
    return scored.neutral_by_fill["grey"], scored.neutral_by_fill["imputed"], foreign


def panel_scores(suite, cases):
    """For each explainer, an array of [images, FILLS]."""
    model, scores = suite.model, {}
    for case, maps in zip(cases, peer_maps(suite, cases), strict=True):
        ours = {
            our_name(masks): model.explain(case.tensor, input="model", masks=masks, seed=case.seed).saliency
            for masks in suite.our_masks
        }
        centre = baseline_maps(inputs_of(model, case.tensor, input="model").chip, 0)["centre"]
        for name, saliency in (ours | maps | {CENTRE: centre}).items():
            scores.setdefault(name, []).append(_scores(model, model.digest, case, saliency))
    return {name: np.array(rows) for name, rows in scores.items()}
