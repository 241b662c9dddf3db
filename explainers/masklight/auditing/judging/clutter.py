"""Does the clutter alone reproduce the model's decisions?"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from masklight.auditing.judging.checks import CLUTTER_ALONE, Check
from masklight.auditing.trials.cutout import LEAST_CLUTTER

THRESHOLD = 0.2
CLASS_THRESHOLD = 0.75  # with no vehicle to go by, even sound models lean to the class whose ground is most alike
OF_MANY_CLASSES = 0.5  # more agreement over all images than one class's shortcut brings about
FEWEST_IMAGES = 50
FEWEST_OF_A_CLASS = 10
MOST_LEFT_OUT = 0.1
RULE = (
    "Cohen's kappa between the predictions with, and without, the vehicle and its shadow. "
    f"True if its 95% interval lies above {THRESHOLD}, for all images, or above {CLASS_THRESHOLD} for any one class; "
    "false if below; and null "
    f"otherwise, or with fewer than {FEWEST_IMAGES} images, one class only, or over {MOST_LEFT_OUT:.0%} of the images "
    f"failed or without a vehicle. Never false if over {MOST_LEFT_OUT:.0%} have under {LEAST_CLUTTER:.0%} clutter or "
    "a label that the model lacks, or "
    f"unless the kappa between labels and predictions lies above {THRESHOLD} too. "
    "Also true if a class fails the background swap, and null while a class's measured pull is over the limit."
)

Pairs = Mapping[tuple[int, int], int]  # how many images had each prediction with, and without, the vehicle


@dataclass(frozen=True)
class Verdict:
    relies_on_clutter: bool | None
    kappa: float | None = None
    interval: tuple[float, float] | None = None
    inconclusive_because: str | None = None


def judge(
    pairs: Pairs,
    left_out: int = 0,
    *,
    one_class: bool = False,
    no_pass: str | None = None,
    of_a_class: bool = False,
) -> Verdict:
    """`no_pass` is a reason why agreement at chance would prove nothing."""
    count = sum(pairs.values())
    if not count:
        return Verdict(None, inconclusive_because=no_pass or "no image could be tested")
    if one_class or len({before for before, _ in pairs}) < 2:
        return Verdict(None, inconclusive_because="the images, or the predictions, are all of one class")
    kappa, low, high = _kappa_with_interval(pairs)
    threshold = CLASS_THRESHOLD if of_a_class else THRESHOLD
    rarer = "this class, or as any other" if of_a_class else "other than the commonest class"
    doubts = {
        f"{count} images are too few; audit at least {FEWEST_IMAGES}": count < FEWEST_IMAGES,
        f"{left_out:,} images failed or show no vehicle; mend them, or give regions": left_out
        > MOST_LEFT_OUT * (count + left_out),
        f"fewer than {FEWEST_OF_A_CLASS} images are predicted as {rarer}": (
            count - max(_margin(pairs, 0).values()) < FEWEST_OF_A_CLASS
        ),
        f"the clutter alone may or may not decide, as kappa's interval includes {threshold}; audit more images": low
        <= threshold
        <= high,
    }
    doubt = next((reason for reason, holds in doubts.items() if holds), None)
    doubt = no_pass if no_pass and low <= threshold else doubt
    return Verdict(None if doubt else low > threshold, kappa, (low, high), doubt)


def as_check(verdict: Verdict, label: str | None) -> Check:
    if verdict.inconclusive_because:
        return Check(
            CLUTTER_ALONE, label, "inconclusive", verdict.inconclusive_because, verdict.kappa, verdict.interval
        )
    if verdict.relies_on_clutter:
        reason = "with the vehicle removed, the model still gives many of the same answers"
        return Check(CLUTTER_ALONE, label, "fail", reason, verdict.kappa, verdict.interval)
    reason = "with the vehicle removed, the model no longer gives the same answers"
    return Check(CLUTTER_ALONE, label, "pass", reason, verdict.kappa, verdict.interval)


def reason_for_no_pass(images: int, cramped: int, unknown: int, answers: Pairs) -> str | None:
    """`cramped` images have under `LEAST_CLUTTER`, and `unknown` ones a label that the model lacks.

    `answers` pairs each true class with its prediction.
    """
    if cramped > MOST_LEFT_OUT * images:
        return (
            f"in {cramped:,} of {images:,} images the regions leave under {LEAST_CLUTTER:.0%} as clutter; "
            "check that the masks aren't inverted, and that the boxes fit the vehicles"
        )
    if unknown > MOST_LEFT_OUT * images:
        return (
            f"{unknown:,} of {images:,} images have a label that is none of the model's classes; "
            "check that it is the right model, and set labels in its contract"
        )
    accuracy = sum(count for (truth, answer), count in answers.items() if truth == answer) / (
        sum(answers.values()) or 1
    )
    if answers and accuracy < 1 and _kappa_with_interval(answers)[1] <= THRESHOLD:
        return (
            f"the model agrees with the labels little better than by chance (accuracy {accuracy:.1%}); "
            "check the order of its labels and its preprocessing"
        )
    return None


def _kappa_with_interval(pairs: Pairs) -> tuple[float, float, float]:
    kappa, error = cohens_kappa(pairs)
    return kappa, max(-1, kappa - 1.96 * error), min(1, kappa + 1.96 * error)


def against_the_rest(pairs: Pairs, classes: Iterable[int]) -> dict[int, Pairs]:
    """For each of these classes, and each predicted one, the pairs with all other classes taken as one."""
    before, after, total = _margin(pairs, 0), _margin(pairs, 1), sum(pairs.values())
    tables: dict[int, Pairs] = {}
    for one in sorted({*classes, *before}):
        both = pairs.get((one, one), 0)
        lost, gained = before[one] - both, after[one] - both
        table = {(1, 1): both, (1, 0): lost, (0, 1): gained, (0, 0): total - both - lost - gained}
        tables[one] = {pair: count for pair, count in table.items() if count}
    return tables


def cohens_kappa(pairs: Pairs) -> tuple[float, float]:
    """With its large-sample standard error, from each image's influence on it."""
    total = sum(pairs.values())
    before, after = _margin(pairs, 0), _margin(pairs, 1)
    observed = sum(count for (first, second), count in pairs.items() if first == second) / total
    chance = sum(before[name] * after[name] for name in before) / total**2
    kappa = (observed - chance) / (1 - chance)

    def influence(first: int, second: int) -> float:
        on_chance = (after[first] + before[second]) / total - 2 * chance
        return ((first == second) - observed - (1 - kappa) * on_chance) / (1 - chance)

    return kappa, math.sqrt(sum(count * influence(*pair) ** 2 for pair, count in pairs.items())) / total


def _margin(pairs: Pairs, side: int) -> Counter[int]:
    margin: Counter[int] = Counter()
    for pair, count in pairs.items():
        margin[pair[side]] += count
    return margin
