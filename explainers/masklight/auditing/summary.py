"""The figures of a whole audit, gathered in one pass over its records."""

from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import stats

from masklight.auditing.records import Record, Records
from masklight.auditing.verdict import LEAST_CLUTTER, RULE, against_the_rest, judge, reason_for_no_pass
from masklight.images.regions import CLUTTER
from masklight.metrics.ablation import ALL_OBJECTS
from masklight.version import __version__


class Means:
    """Of named figures, each over the records that have it."""

    def __init__(self) -> None:
        self.count = 0
        self._sums: defaultdict[tuple[str, str], float] = defaultdict(float)
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, record: Record) -> None:
        self.count += 1
        figures = {("", "score"): record.score, ("", "stability"): record.stability}
        figures |= {("score_without", name): score for name, (_, score) in record.replaced.items()}
        figures |= {("area_share", name): share for name, share in record.area_share.items()}
        if any(record.evidence_share.values()):
            figures |= {("evidence_share", name): share for name, share in record.evidence_share.items()}
        if record.truth is not None:
            figures["", "accuracy"] = record.prediction == record.truth
            figures |= {("accuracy_without", name): top == record.truth for name, (top, _) in record.replaced.items()}
        for key, value in figures.items():
            self._sums[key] += value
            self._counts[key] += 1

    def figures(self) -> dict[str, Any]:
        groups: defaultdict[str, dict[str, float]] = defaultdict(dict)
        for (group, name), total in sorted(self._sums.items()):
            # A region that an image lacks has none of its area, and none of its evidence.
            shares = max(count for key, count in self._counts.items() if key[0] == group)
            groups[group][name] = total / (shares if group.endswith("share") else self._counts[group, name])
        return {
            "accuracy": groups[""].get("accuracy"),
            "accuracy_without_vehicle": groups["accuracy_without"].get(ALL_OBJECTS),
            "mean_score": groups[""].get("score"),
            "mean_stability": groups[""].get("stability"),
            **{group: groups[group] for group in ("accuracy_without", "score_without", "evidence_share", "area_share")},
        }


def summarise(records: Records) -> dict[str, Any]:
    settings = records.note("settings")
    labels = settings["contract"]["labels"]
    overall, by_class = Means(), defaultdict[int, Means](Means)
    pairs, answers = Counter[Any](), Counter[Any]()
    confusion: defaultdict[str, Counter[str]] = defaultdict(Counter)
    given_labels, unknown_labels = set(), Counter[str]()
    faithfulness, truths, failed, forwards, cramped, without_vehicle = [], {}, 0, 0, 0, 0
    for record in records:
        if record.error:
            failed += 1
            continue
        forwards += record.forwards
        overall.add(record)
        by_class[class_shown(record)].add(record)
        given_labels.add(record.label)
        is_cramped = record.area_share.get(CLUTTER, 0) < LEAST_CLUTTER
        cramped += is_cramped
        without_vehicle += ALL_OBJECTS not in record.replaced and not is_cramped
        if record.truth is not None:
            answers[record.truth, record.prediction] += 1
            confusion[labels[record.truth]][labels[record.prediction]] += 1
        elif record.label:
            unknown_labels[record.label] += 1
        if ALL_OBJECTS in record.replaced:
            pairs[record.prediction, record.replaced[ALL_OBJECTS][0]] += 1
            if record.truth is not None:
                truths[record.name] = record.truth
        if record.overall:
            faithfulness.append(record)

    no_pass = reason_for_no_pass(overall.count, cramped, unknown_labels.total(), answers)
    one_class = len(given_labels) == 1 and given_labels != {""}

    def verdict(of: Any) -> dict[str, Any]:
        return asdict(judge(of, failed + without_vehicle, one_class=one_class, no_pass=no_pass))

    classes = {
        labels[index]: {"images": means.count, **verdict(against_the_rest(pairs, index)), **means.figures()}
        for index, means in sorted(by_class.items())
    }
    # Predictions may name a class that no image is labelled with.
    suspects = sorted({prediction for prediction, _ in pairs})
    tested = [(None, verdict(pairs)), *((labels[index], verdict(against_the_rest(pairs, index))) for index in suspects)]
    findings = [
        {"class": name, "test": "clutter", "effect": found["kappa"], "interval": found["interval"]}
        for name, found in tested
        if found["relies_on_clutter"]
    ]
    flagged = [finding["class"] for finding in findings if finding["class"] is not None]
    passed = verdict(pairs)["relies_on_clutter"] is False

    return {
        "format": records.format,
        "verdict": "fail" if findings else "pass" if passed else "inconclusive",
        "findings": findings,
        "images": overall.count + failed,
        "failed": failed,
        "no_vehicle_found": without_vehicle,
        "unknown_labels": dict(sorted(unknown_labels.items())),
        **verdict(pairs),
        **({"relies_on_clutter": True, "inconclusive_because": None} if flagged else {}),
        "flagged_classes": flagged,
        "rule": RULE,
        **overall.figures(),
        "auc_without_vehicle": _macro_auc(records, truths),
        "faithfulness": _faithfulness(faithfulness),
        "classes": classes,
        "confusion": {truth: dict(sorted(row.items())) for truth, row in sorted(confusion.items())},
        "forwards": forwards,
        "settings": settings,
        "version": __version__,
    }


def class_shown(record: Record) -> int:
    """An image counts under its true class or, without one, under its prediction."""
    return record.prediction if record.truth is None else record.truth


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
        own, others = column[truth == index], column[truth != index]
        areas.append(stats.mannwhitneyu(own, others, method="asymptotic").statistic / (len(own) * len(others)))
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
        lead = float((method - values).mean())
        half = float(stats.t.ppf(0.975, len(sample) - 1) * stats.sem(method - values))
        figures[name] = {key: float(values.mean()), "lead": lead, "interval": [lead - half, lead + half]}
    return figures
