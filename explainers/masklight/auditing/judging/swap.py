"""The verdict's main test: does any class's background pull other vehicles to that class?"""

from collections.abc import Mapping

from masklight.auditing.judging.checks import SWAP, Check, Status
from masklight.auditing.judging.clutter import MOST_LEFT_OUT
from masklight.auditing.judging.pull import Pull

MOST_PULL = 0.1
MARGIN = 0.1
MOST_CONTROL_DROP = 0.15
FEWEST_BACKGROUNDS = 13  # fewer can't give a pass even if none of them pulls
USUAL_BACKGROUNDS = 40
NOT_RUN = "an earlier version stored this audit, without the background swap; run it again into a new folder"


def ruled_out(limit: float) -> float:
    """The pull that a pass excludes. To exclude all above the limit itself would take hundreds of chips a class."""
    return limit + MARGIN


def doubt_of_composites(means: Mapping[str, float]) -> str | None:
    """Why the swap shows nothing. `means` are the figures over all images."""
    if means and "accuracy_under_gain" not in means:
        return NOT_RUN
    if (on_other := means.get("accuracy_on_other_backgrounds")) is None:
        return "no vehicle could be laid on another class's background; audit images of several classes"
    # Where no two images of a class met, composites that keep their class on any background are plausible enough.
    if (drop := means.get("control_drop", means.get("accuracy", 1) - on_other)) > MOST_CONTROL_DROP:
        return (
            f"the swapped images aren't plausible to the model: it gets {drop:.0%} more vehicles wrong even on other "
            "backgrounds of their own class; give regions that take in the whole vehicle and its shadow"
        )
    return None


def swap_checks(pulls: Mapping[str, Pull], images: Mapping[str, int], labelled: set[str], limit: float) -> list[Check]:
    """One for each class with `images`, but for a few stray predictions in a data set that has no label for them."""
    strays = {label for label, count in images.items() if count < FEWEST_BACKGROUNDS} - labelled
    if sum(images[label] for label in strays) > MOST_LEFT_OUT * sum(images.values()):
        strays = set()
    checks = (_check(label, pulls.get(label), limit) for label in images)
    return [check for check in checks if check.status == "fail" or check.label not in strays]


def _check(label: str, pull: Pull | None, limit: float) -> Check:
    if not pull:
        return Check(SWAP, label, "inconclusive", "none of its backgrounds could be tried under another vehicle")
    low, high = pull.interval
    status: Status = "inconclusive"
    more = f"audit {max(USUAL_BACKGROUNDS, 2 * pull.backgrounds):,} or more images of the class"
    if low > limit:
        status, reason = "fail", f"its backgrounds turn {pull.value:.0%} of other vehicles into this class"
    elif pull.value <= limit and high < ruled_out(limit):
        status, reason = "pass", f"its pull is {pull.value:z.0%}, within the limit of {limit:.0%}"
    elif pull.value > limit:
        reason = (
            f"its pull of {pull.value:.0%} is over the limit of {limit:.0%}, but with {pull.backgrounds:,} backgrounds "
            f"that may be chance; {more}"
        )
    else:
        reason = f"with {pull.backgrounds:,} backgrounds its pull could be as high as {high:.0%}; {more}"
    return Check(SWAP, label, status, reason, pull.value, pull.interval)
