"""Exact Shapley values of a chip's regions, from all their combinations (Li et al., IEEE GRSL 20, 2023)."""

import itertools
import math
from collections.abc import Mapping, Sequence

from masklight.images.regions import CLUTTER
from masklight.metrics.ablation import ALL_OBJECTS

MOST_OBJECTS = 2  # each one more doubles the forwards

Absent = frozenset[str]  # the regions that are replaced


def players_among(hidden: Sequence[str]) -> list[str]:
    """The clutter and each object, or all objects as one if there are many."""
    objects = [name for name in hidden if name not in (ALL_OBJECTS, CLUTTER)]
    return [*(objects if 0 < len(objects) <= MOST_OBJECTS else [ALL_OBJECTS]), CLUTTER]


def combinations(players: Sequence[str]) -> list[Absent]:
    return [frozenset(each) for size in range(len(players) + 1) for each in itertools.combinations(players, size)]


def shapley_values(players: Sequence[str], score: Mapping[Absent, float]) -> dict[str, float]:
    """They add up to the score of the whole chip, less that with every region replaced."""
    count = len(players)
    return {
        player: sum(
            (score[absent] - score[absent | {player}]) / (count * math.comb(count - 1, len(absent)))
            for absent in combinations(players)
            if player not in absent
        )
        for player in players
    }
