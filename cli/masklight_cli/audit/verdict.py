"""Does the clutter alone reproduce the model's decisions?"""

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

THRESHOLD = 0.2
FEWEST_IMAGES = 50
FEWEST_OF_A_CLASS = 10
MOST_LEFT_OUT = 0.1
RULE = (
    "Cohen's kappa between the predictions with, and without, the vehicle and its shadow. "
    f"True if its 95% interval lies above {THRESHOLD}, false if below, and null otherwise, or with fewer than "
    f"{FEWEST_IMAGES} images, one class only, or over {MOST_LEFT_OUT:.0%} of the images failed or without a vehicle."
)

Pairs = Mapping[tuple[Hashable, Hashable], int]  # how many images had each prediction with, and without, the vehicle


@dataclass(frozen=True)
class Verdict:
    relies_on_clutter: bool | None
    kappa: float | None = None
    interval: tuple[float, float] | None = None
    inconclusive_because: str | None = None


def judge(pairs: Pairs, left_out: int = 0, *, one_class: bool = False) -> Verdict:
    count = sum(pairs.values())
    if not count:
        return Verdict(None, inconclusive_because="no image could be tested")
    if one_class or len({before for before, _ in pairs}) < 2:
        return Verdict(None, inconclusive_because="the images, or the predictions, are all of one class")
    kappa, error = cohens_kappa(pairs)
    low, high = max(-1, kappa - 1.96 * error), min(1, kappa + 1.96 * error)
    doubts = {
        f"{count} images are too few; it takes {FEWEST_IMAGES}": count < FEWEST_IMAGES,
        f"{left_out:,} images failed or show no vehicle": left_out > MOST_LEFT_OUT * (count + left_out),
        f"fewer than {FEWEST_OF_A_CLASS} images are predicted as other than the commonest class": (
            count - max(_margin(pairs, 0).values()) < FEWEST_OF_A_CLASS
        ),
        f"kappa's interval includes {THRESHOLD}; audit more images": low <= THRESHOLD <= high,
    }
    doubt = next((reason for reason, holds in doubts.items() if holds), None)
    return Verdict(None if doubt else low > THRESHOLD, kappa, (low, high), doubt)


def against_the_rest(pairs: Pairs, one: Hashable) -> Pairs:
    binary: Counter[tuple[Hashable, Hashable]] = Counter()
    for (before, after), count in pairs.items():
        binary[before == one, after == one] += count
    return binary


def cohens_kappa(pairs: Pairs) -> tuple[float, float]:
    """With its large-sample standard error, from each image's influence on it."""
    total = sum(pairs.values())
    before, after = _margin(pairs, 0), _margin(pairs, 1)
    observed = sum(count for (first, second), count in pairs.items() if first == second) / total
    chance = sum(before[name] * after[name] for name in before) / total**2
    kappa = (observed - chance) / (1 - chance)

    def influence(first: Hashable, second: Hashable) -> float:
        on_chance = (after[first] + before[second]) / total - 2 * chance
        return ((first == second) - observed - (1 - kappa) * on_chance) / (1 - chance)

    return kappa, math.sqrt(sum(count * influence(*pair) ** 2 for pair, count in pairs.items())) / total


def _margin(pairs: Pairs, side: int) -> Counter[Hashable]:
    margin: Counter[Hashable] = Counter()
    for pair, count in pairs.items():
        margin[pair[side]] += count
    return margin
