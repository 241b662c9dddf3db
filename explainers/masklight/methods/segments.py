"""`auto` on segments that the caller chose. The masks are blind and the fit is plain, so each interval stands alone."""

import numpy as np

from masklight.estimators.effects import spread_over
from masklight.estimators.regression import Ridge
from masklight.images.superpixels import Superpixels
from masklight.methods.base import Maps, Refinement, SamplingOptions
from masklight.perturbations.fragments import FragmentMasks
from masklight.perturbations.separable import random_bits
from masklight.running.runner import Runner, ScoreLog
from masklight.running.subject import Subject

MASKS_A_SEGMENT = 5  # by default, where that comes to more than the usual count
PENALTY = 1e-3  # only so that there is a solution with fewer masks than segments


def by_segments[Sampling: SamplingOptions](
    subject: Subject, fragments: Superpixels, options: Sampling, runner: Runner
) -> Refinement[Sampling]:
    log, fill = ScoreLog(runner, subject.read_log_odds), subject.fills.for_sampling(options.fill, options)
    count = len(fragments.areas)
    while True:
        kept = random_bits(np.random.default_rng(options.seed), options.masks, count, 0.5)
        (log_odds,) = log.extend_to((FragmentMasks(kept, fragments.labels), fill))
        ridge = Ridge(kept, log_odds, np.ones(len(kept)))
        effects = ridge.estimates(PENALTY * np.eye(count), np.full(count, 1 / fragments.labels.size))
        maps = [spread_over(fragments, each) for each in effects]
        options = yield Maps(maps, log_odds, log_odds=True, effects=effects)
