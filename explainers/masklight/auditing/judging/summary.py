"""What summary.json holds."""

from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np
import scipy

from masklight.auditing.judging.advice import reason_and_next_step
from masklight.auditing.judging.checks import worst
from masklight.auditing.judging.clutter import RULE
from masklight.auditing.judging.figures import nested
from masklight.auditing.judging.gate import Gate
from masklight.auditing.judging.judgement import Judgement
from masklight.auditing.judging.pull import Pull
from masklight.auditing.judging.tally import Tally
from masklight.auditing.records import Record, Records
from masklight.version import __version__


def summarise(records: Records, tally: Tally, gate: Gate, group_by: str | None) -> dict[str, Any]:
    names, judgement = tally.names, Judgement(tally, gate)
    confusion: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for truth, answer, count in sorted((names[t], names[a], count) for (t, a), count in tally.answers.items()):
        confusion[truth][answer] = count
    overall = nested(judgement.overall)
    if answer := _answer_to_empty_chips(tally):
        overall["empty_chip"] = answer | overall.get("empty_chip", {})
    reason, next_step = reason_and_next_step(judgement.checks, judgement.causes)
    return {
        "format": records.format,
        "verdict": worst(judgement.checks),
        "reason": reason,
        "next_step": next_step,
        "findings": [check.to_dict() | {"cause": judgement.cause_of(check)} for check in judgement.findings],
        "images": len(tally.rows) + tally.failed,
        "failed": tally.failed,
        "no_vehicle_found": tally.without_vehicle,
        "unknown_labels": dict(sorted(tally.unknown_labels.items())),
        **asdict(judgement.reliance(None)),
        "flagged_classes": list(judgement.causes),
        "rule": RULE,
        **overall,
        "auc_without_vehicle": _macro_auc(records, tally.truths),
        "faithfulness": _faithfulness(tally.sample),
        "classes": {
            names[index]: {
                "images": count,
                **asdict(judgement.reliance(index)),
                **nested(judgement.by_class[index]),
                **_pull_figures(judgement.pulls.get(names[index])),
            }
            for index, count in judgement.images.items()
        },
        "confusion": dict(confusion),
        **({"group_by": group_by, "groups": _groups(tally)} if group_by else {}),
        "checks": [check.to_dict() for check in judgement.checks],
        "gate": gate.model_dump(exclude_defaults=True),
        "forwards": tally.forwards,
        "settings": records.note("settings"),
        "version": __version__,
    }


def _answer_to_empty_chips(tally: Tally) -> dict[str, Any]:
    answers = Counter[int]()
    for (_, answer), count in sorted(tally.emptied.items()):
        answers[answer] += count
    return next(({"class": tally.names[top], "share": n / answers.total()} for top, n in answers.most_common(1)), {})


def _pull_figures(pull: Pull | None) -> dict[str, Any]:
    return {"pull": pull.value, "pull_interval": pull.interval} if pull else {}


def _groups(tally: Tally) -> dict[str, Any]:
    """A pull counts under the group of its background."""
    means, images, pulls = tally.table.means(tally.groups), np.bincount(tally.groups), defaultdict[int, Any](dict)
    for group, index, pull in tally.composites.pulls(tally.groups):
        pulls[group][tally.names[index]] = pull.value
    return {
        value: {"images": int(images[number]), **nested(means[number]), "pull": pulls[number]}
        for value, number in sorted(tally.group_numbers.items())
    }


def _macro_auc(records: Records, truths: dict[str, int]) -> float | None:
    """How well the scores without the vehicle still tell each true class from the others."""
    classes = sorted(set(truths.values()))
    if len(classes) < 2:
        return None
    scores = np.empty((len(truths), len(classes)), np.float32)
    for row, name in zip(scores, truths, strict=True):
        row[:] = records.without_vehicle(name)[classes]
    truth, areas = np.fromiter(truths.values(), int), []
    for index, column in zip(classes, scores.T, strict=True):
        own, others = column[truth == index], np.sort(column[truth != index])
        beaten = (others.searchsorted(own, "left") + others.searchsorted(own, "right")).sum() / 2  # a tie counts half
        areas.append(beaten / (len(own) * len(others)))
    return float(np.mean(areas))


def _faithfulness(sample: list[Record]) -> dict[str, Any]:
    """Under the papers' protocol and, unless the records are of format 1, under the neutral fills."""
    if len(sample) < 2:
        return {}
    figures = {"images": len(sample), "maps": _leads([each.overall for each in sample], "overall")}
    return figures | ({"neutral": _leads([each.neutral for each in sample], "score")} if sample[0].neutral else {})


def _leads(sample: list[dict[str, float]], key: str) -> dict[str, Any]:
    """Each map's mean score, and the lead of the method's over it with its paired 95% interval."""
    scores = {name: np.array([each[name] for each in sample]) for name in sample[0]}
    method = next(iter(scores.values()))
    figures = {}
    for name, values in scores.items():
        leads = method - values
        lead, half = (
            float(leads.mean()),
            float(scipy.special.stdtrit(len(sample) - 1, 0.975) * (leads.std(ddof=1) / len(sample) ** 0.5)),
        )
        figures[name] = {key: float(values.mean()), "lead": lead, "interval": [lead - half, lead + half]}
    return figures
