"""Runs a method on a case, and reports its maps in the image's own coordinates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from masklight.arrays import Floats
from masklight.budget import Budget
from masklight.case import Case
from masklight.errors import InvalidInput
from masklight.estimators.estimate import Estimate
from masklight.methods import DEFAULT_METHOD, METHODS
from masklight.methods.base import Maps, Options
from masklight.metrics.location import region_shares
from masklight.results import Explanation

UNINFORMATIVE = "the map carries no information"
HARDLY = 1e-3
ROUNDING = 1e-6  # of a float32 score


class Wishes(Budget):
    """What a caller may ask of any method, beside the options that determine its map."""

    standard_error: bool = False


# Callers loop over methods with these, so one that doesn't apply is no error.
COMMON_OPTIONS = frozenset(["masks", "fill", "seed", "estimator", *Wishes.model_fields])


@dataclass(frozen=True)
class Recipe:
    """A method with its options checked, and resolved for one case."""

    method: str
    options: Options
    unresolved: Options
    wishes: Wishes
    warnings: list[str]


def method_name(method: str | None) -> str:
    name = str(method or DEFAULT_METHOD).lower()
    if name not in METHODS:
        raise InvalidInput(f"method: there is no {method!r:.60}; choose among {', '.join(METHODS)}")
    return name


def make_recipe(case: Case, method: str | None, options: Mapping[str, Any]) -> Recipe:
    name = method_name(method)
    fields = METHODS[name].options.model_fields.keys()
    given = {key: value for key, value in options.items() if value is not None}
    wishes = Wishes.parse({key: given[key] for key in given.keys() & Wishes.model_fields.keys()})
    own = {key: value for key, value in given.items() if key in fields or key not in COMMON_OPTIONS}
    idle = given.keys() - own.keys() - {"seed", "standard_error"}
    if "masks" in fields:
        own.setdefault("masks", wishes.most_masks(case.limits.masks))
        idle -= Budget.model_fields.keys()
    parsed = METHODS[name].options.parse(own)
    warnings = [f"{key} has no effect on {name}" for key in sorted(idle)]
    return Recipe(name, parsed.resolved(case), parsed, wishes, warnings)


def explain(case: Case, recipe: Recipe) -> list[Explanation]:
    *_, last = sharpen(case, recipe, previews=False)
    return last


def sharpen(case: Case, recipe: Recipe, *, previews: bool) -> Iterator[list[Explanation]]:
    """The answer for each target and, with `previews`, those from fewer masks before it."""
    maps_sent = len(case.targets) * (2 if recipe.wishes.standard_error else 1)
    case.limits.check("pixels", maps_sent * prod(case.chip.placement.image_size), "targets × the image's pixels")
    case.scores  # noqa: B018 - the image's own forward is shared with whatever else uses the case
    case.forget()
    before = case.job.forwards - (case.classifier.network.fixed_batch or 1)
    run, options = METHODS[recipe.method].run, recipe.options
    most = getattr(options, "masks", None)
    if most is None:
        yield _report(case, recipe, options, run(case, options), before)
        return

    def stability() -> float:
        return min(estimate.stability for estimate in result.maps)

    if not (recipe.wishes.time_budget or recipe.wishes.min_stability):
        case.job.plan(most)
    for count in recipe.wishes.counts(most, case.job, stability, previews=previews):
        options = recipe.unresolved.model_copy(update={"masks": count}).resolved(case)
        result = run(case, options)
        if previews:
            yield _report(case, recipe, options, result, before)
    if not previews:
        yield _report(case, recipe, options, result, before)


def _report(case: Case, recipe: Recipe, options: Options, result: Maps, forwards_before: int) -> list[Explanation]:
    placement, recorded = case.chip.placement, options.model_dump(mode="json")
    scores, top_score = case.scores.tolist(), float(case.probabilities.max())
    explanations = []
    for index, (target, score, estimate) in enumerate(zip(case.targets, scores, result.maps, strict=True)):
        warnings = case.chip.notes.warnings + recipe.warnings
        masked = None if result.scores is None else result.scores[:, index]
        if masked is not None and np.ptp(masked) < HARDLY:
            warnings.append(_unmoved(target.label, score, masked))
            if _only_noise(masked) and recorded.get("estimator") != "paper":
                estimate = Estimate(np.zeros(case.size))
        elif np.ptp(estimate.values) == 0:
            warnings.append(f"{UNINFORMATIVE}: it is flat for {target.label}")
        stability = estimate.stability
        if stability < (recipe.wishes.min_stability or 0) and "masks" in recorded:
            warnings.append(f"stability is {stability:.2f} after {recorded['masks']:,} masks, short of the aim")
        saliency = placement.to_image(estimate.values)
        evidence = np.maximum(placement.crop(saliency), 0)
        explanations.append(
            Explanation(
                saliency=saliency,
                informative=not any(warning.startswith(UNINFORMATIVE) for warning in warnings),
                seen=placement.seen,
                standard_error=placement.to_image(estimate.standard_error) if recipe.wishes.standard_error else None,
                stability=stability,
                target=target.index,
                label=target.label,
                score=score,
                top_label=case.top.label,
                top_score=top_score,
                method=recipe.method,
                options=recorded,
                details=result.details[index] if result.details else {},
                forwards=case.job.forwards - forwards_before,
                warnings=warnings,
                provenance=case.provenance,
                **region_shares(case, case.regions, evidence),
            )
        )
    return explanations


def _unmoved(label: str, score: float, masked: Floats) -> str:
    span = f"{masked.min():.4g} to {masked.max():.4g}"
    if score - masked.max() > HARDLY and not _only_noise(masked):
        return f"every mask sank the score of {label} ({span}), so the map rests on tiny scores; try another fill"
    return f"{UNINFORMATIVE}: the score of {label} hardly moved under masking ({span})"


def _only_noise(masked: Floats) -> bool:
    """A score close to 0 or 1 still says something if it moves by much of its distance from there."""
    return bool(np.ptp(masked) <= max(HARDLY * min(masked.max(), 1 - masked.min()), ROUNDING * masked.max()))
