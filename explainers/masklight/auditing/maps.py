"""The maps that an audit makes of one image."""

from dataclasses import replace
from typing import Any, cast

from masklight.auditing.plan import Plan, as_served
from masklight.auditing.records import Outcome
from masklight.auditing.served import check_version
from masklight_api import Explainer, Explanation

RERUN_ONE_IN = 4  # of the images whose map is scored


def with_maps(
    outcome: Outcome, explainer: Explainer, plan: Plan, image: bytes, options: dict[str, Any], *, scored: bool
) -> Outcome:
    """For the prediction, and for the true class if that is another. A map that is `scored` meets the baselines."""
    record, forwards = outcome.record, 0

    def explain(target: int, **changes: Any) -> Explanation:
        nonlocal forwards
        found: Explanation = explainer.explain(image, target=target, **plan.method | options | changes)
        forwards += found.forwards
        return found

    if scored:
        protocol: Any = options | plan.of_metrics | {"metrics": ["insertion-deletion", "neutral"], "baselines": True}
        (evaluation,) = explainer.compare(image, methods=[plan.method], target=record.prediction, **protocol).values()
        explanation, forwards = cast(Explanation, evaluation.explanation), evaluation.forwards
        candidates = [evaluation, *_by_name(evaluation.baselines).values()]
        record = replace(
            record,
            overall={each.name: cast(float, each.overall) for each in candidates},
            neutral={each.name: cast(float, each.neutral) for each in candidates},
            options=as_served(explanation.options),
            warnings=evaluation.warnings + record.warnings,
        )
        if options["seed"] % RERUN_ONE_IN == 0:
            rerun = explain(record.prediction, seed=options["seed"] + 1)
            record = replace(record, rerun_share=_by_name(rerun.evidence_share))
    else:
        explanation = explain(record.prediction)
    check_version(explanation.provenance.version)
    maps = {False: explanation.saliency}
    if record.misclassified:
        maps[True] = explain(record.class_shown, versus=record.prediction).saliency
    record = replace(
        record,
        stability=explanation.stability,
        forwards=forwards,
        evidence_share=_by_name(explanation.evidence_share),
        contrastive=record.misclassified,
        warnings=list(dict.fromkeys(explanation.warnings + record.warnings)),
    )
    return replace(outcome, record=record, maps=maps)


def _by_name(figures: dict[str, Any]) -> dict[str, Any]:
    """In the order of a server's answer."""
    return dict(sorted(figures.items()))
