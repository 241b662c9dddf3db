"""A verdict in plain words: its one reason, and what to do next."""

from collections.abc import Mapping, Sequence
from statistics import median

from masklight.auditing.judging.checks import SWAP, Check, worst
from masklight.auditing.records import Cause

HEADLINES = {"pass": "Passed", "fail": "Failed", "inconclusive": "Not enough evidence"}
LOCAL_SHARE = 0.5  # from which on a cause counts as lying in one place
MOST_NAMED = 5
NO_FIELDING = "Don't field this model."
REMEDIES = {
    "local": (
        "Look in this class's training chips for what the report marks in red. Remove it from them, or add it to every "
        "class alike, and train again."
    ),
    "spread": (
        "Look for what differs in how this class was collected or processed: site, sensor, filtering or compression. "
        "Treat all classes alike, or train with backgrounds swapped between the classes."
    ),
    "unknown": "Train on chips in which every class stands on the same kinds of ground, or with backgrounds swapped.",
}


def cause_kind(causes: Sequence[Cause]) -> str:
    """A key of `REMEDIES`."""
    if not causes:
        return "unknown"
    return "local" if median(cause.local_share for cause in causes) >= LOCAL_SHARE else "spread"


def reason_and_next_step(checks: Sequence[Check], kinds: Mapping[str, str]) -> tuple[str, str]:
    """`kinds` has the kind of cause for each class that depends on its background."""
    status = worst(checks)
    deciding = [check for check in checks if check.status == status]
    if status == "pass":
        return (
            "no class depends on its background.",
            "Test the model on other sites and sensors before you field it: a pass holds for images like these.",
        )
    if status == "inconclusive":
        return _of_doubt(deciding)
    if not (shortcuts := [check for check in deciding if check.is_of_a_shortcut]):
        more = f" {len(deciding) - 1:,} more of its limits are missed." if deciding[1:] else ""
        return f"{_for_class(deciding[0])}{deciding[0].reason}.{more}", "Improve the model there, or change the gate."
    strongest = sorted(shortcuts, key=lambda check: -(check.effect or 0))
    named = list(dict.fromkeys(check.label for check in strongest if check.label is not None))
    if len(named) == 1 and all(check.label for check in shortcuts):
        return f"the model recognises {named[0]} by the background.", f"{NO_FIELDING} {REMEDIES[kinds[named[0]]]}"
    if all(check.label for check in shortcuts):
        reason = f"the model recognises {_listed(named)} by the background."
    else:
        reason = (
            "the model recognises its classes by the background" + f", above all {_listed(named)}" * bool(named) + "."
        )
    return reason, f"{NO_FIELDING} {REMEDIES['unknown']}"


def _of_doubt(unclear: Sequence[Check]) -> tuple[str, str]:
    first = unclear[0]
    cause, _, cure = first.reason.partition("; ")
    cure = cure or "audit more images, of several classes, that show their vehicles"
    if first.test == SWAP and first.label is not None:
        doubtful = sorted((each for each in unclear if each.test == SWAP), key=lambda each: -(each.effect or 0))
        named = _listed([str(each.label) for each in doubtful])
        cause = f"the images are too few to tell whether the model recognises {named} by the background"
        return (
            f"{cause}.",
            f"{cure[0].upper()}{cure[1:].replace('the class', 'each of them' if doubtful[1:] else 'it')}.",
        )
    return f"{_for_class(first)}{cause}.", f"{cure[0].upper()}{cure[1:]}."


def _for_class(check: Check) -> str:
    return "" if check.label is None else f"for {check.label}, "


def _listed(labels: Sequence[str]) -> str:
    names = [*labels[:MOST_NAMED], *([f"{len(labels) - MOST_NAMED:,} more"] if labels[MOST_NAMED:] else [])]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
