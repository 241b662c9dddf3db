"""Runs a method on a case, and reports its maps in the image's own coordinates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from masklight.budget import Budget
from masklight.case import Case
from masklight.errors import InvalidInput
from masklight.estimators.estimate import Estimate
from masklight.fills import RANDOM_FILLS
from masklight.information import UNINFORMATIVE, Finding, judge_scores
from masklight.methods import DEFAULT_METHOD, METHODS
from masklight.methods.base import Maps, MaskingOptions, Options, SamplingOptions
from masklight.metrics.location import region_shares
from masklight.results import Explanation
from masklight.runtime.call import checkpoint, reserving

FEWEST_FOR_ERRORS = 16  # masks; fewer say too little about their own noise


class RunOptions(Budget):
    """What a caller may ask of any method, beside the options that determine its map."""

    standard_error: bool = False


# Callers loop over methods with these, so one that doesn't apply is no error.
COMMON_OPTIONS = frozenset(["masks", "fill", "seed", "estimator", *RunOptions.model_fields])


@dataclass(frozen=True)
class Recipe:
    """A method with its options checked, and resolved for one case."""

    method: str
    options: Options
    unresolved: Options
    run_options: RunOptions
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
    run_options = RunOptions.parse({key: given[key] for key in given.keys() & RunOptions.model_fields.keys()})
    own = {key: value for key, value in given.items() if key in fields or key not in COMMON_OPTIONS}
    idle = given.keys() - own.keys() - {"seed", "standard_error"}
    parsed = METHODS[name].options.parse(own)
    if isinstance(parsed, SamplingOptions):
        idle -= Budget.model_fields.keys()
        if "masks" not in own and (most := run_options.most_masks(parsed.resolved(case).most_masks(case))):
            parsed = parsed.model_copy(update={"masks": most})
        parsed.resolved(case).check_limits(case)
    warnings = [f"{key} has no effect on {name}" for key in sorted(idle)]
    return Recipe(name, parsed.resolved(case), parsed, run_options, warnings)


def explain(case: Case, recipe: Recipe) -> list[Explanation]:
    *_, last = explain_progressively(case, recipe, previews=False)
    return last


def explain_progressively(case: Case, recipe: Recipe, *, previews: bool) -> Iterator[list[Explanation]]:
    """The answer for each target and, with `previews`, those from fewer masks before it."""
    maps_sent = len(case.targets) * (2 if recipe.run_options.standard_error else 1)
    pixels = prod(case.chip.placement.image_size)
    case.limits.check("pixels", maps_sent * pixels, "targets × the image's pixels")
    case.scores  # noqa: B018 - the image's own forward is shared with whatever else uses the case
    case.forget()
    before = case.call.forwards - case.own_forwards

    def run(options: Options) -> Maps:
        with reserving(options.working_bytes(case)):
            return METHODS[recipe.method].run(case, options)

    def report(options: Options, result: Maps) -> list[Explanation]:
        with reserving((4 * maps_sent + 24) * pixels + 32 * prod(case.size)):
            targets = range(len(case.targets))
            return [
                _explanation(case, recipe, options, result, index, case.call.forwards - before) for index in targets
            ]

    def stability() -> float:
        return min(estimate.stability for estimate in result.maps)

    options, budget = recipe.options, recipe.run_options
    if not isinstance(options, SamplingOptions):
        yield report(options, run(options))
        return
    if not (budget.time_budget or budget.min_stability):
        case.call.job.plan(options.masks)
    for count in budget.counts(options.masks, case.call, stability, previews=previews):
        options = recipe.unresolved.model_copy(update={"masks": count}).resolved(case)
        result = run(options)
        if previews:
            yield report(options, result)
    if not previews:
        yield report(options, result)


def _explanation(case: Case, recipe: Recipe, options: Options, result: Maps, index: int, forwards: int) -> Explanation:
    checkpoint()
    placement, recorded = case.chip.placement, options.model_dump(mode="json")
    target, score, estimate = case.targets[index], float(case.scores[index]), result.maps[index]
    finding = None
    if result.scores is not None:
        finding = judge_scores(target.label, score, result.scores[:, index], log_odds=result.log_odds)
    if finding and finding.only_noise and recorded.get("estimator") != "paper":
        estimate = Estimate(np.zeros(case.size))
    elif not finding and np.ptp(estimate.values) == 0:
        finding = Finding(f"{UNINFORMATIVE}: it is flat for {target.label}", informative=False)
    warnings = [*case.chip.notes.warnings, *recipe.warnings, *([finding.warning] if finding else [])]

    unknown = _why_errors_are_unknown(recipe.method, options)
    stability = 0.0 if unknown else estimate.stability
    if unknown:
        warnings.append(f"stability and the error bars are unknown, and given as 0 and infinity: {unknown}")
    elif stability < (recipe.run_options.min_stability or 0) and "masks" in recorded:
        warnings.append(f"stability is {stability:.2f} after {recorded['masks']:,} masks, short of the aim")
    standard_error = None
    if recipe.run_options.standard_error:
        standard_error = placement.to_image(estimate.standard_error)
        if unknown:
            placement.crop(standard_error)[:] = np.inf
    saliency = placement.to_image(estimate.values)
    return Explanation(
        saliency=saliency,
        informative=finding is None or finding.informative,
        seen=placement.seen,
        standard_error=standard_error,
        stability=stability,
        target=target.index,
        label=target.label,
        score=score,
        top_label=case.top.label,
        top_score=float(case.probabilities.max()),
        method=recipe.method,
        options=recorded,
        details=result.details[index] if result.details else {},
        forwards=forwards,
        warnings=warnings,
        provenance=case.provenance,
        **region_shares(case, case.regions, np.maximum(placement.crop(saliency), 0)),
    )


def _why_errors_are_unknown(method: str, options: Options) -> str | None:
    if isinstance(options, SamplingOptions):
        return f"they take {FEWEST_FOR_ERRORS} masks or more" if options.masks < FEWEST_FOR_ERRORS else None
    if isinstance(options, MaskingOptions) and options.fill in RANDOM_FILLS:
        return f"{method} sees only one draw of the random fill {options.fill}; compare several seeds"
    return None
