"""Runs a method on an image, and reports its maps in the image's own coordinates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from masklight.calls.information import UNINFORMATIVE, Finding, judge_scores
from masklight.calls.ranking import ranked
from masklight.core.call import checkpoint, current_call, reserving
from masklight.core.errors import InvalidInput
from masklight.estimators.estimate import Estimate
from masklight.images.backdrop import backdrop_of
from masklight.methods import DEFAULT_METHOD, METHODS
from masklight.methods.base import Maps, Options, SamplingOptions
from masklight.metrics.location import region_shares
from masklight.running.budget import Budget
from masklight.running.inputs import Inputs
from masklight.running.runner import Runner
from masklight.running.subject import Subject
from masklight_api import Backdrop, Explanation


class RunOptions(Budget):
    """What a caller may ask of any method, beside the options that determine its map."""

    standard_error: bool = False


# Callers loop over methods with these, so one that doesn't apply is no error.
COMMON_OPTIONS = frozenset(["masks", "fill", "seed", "estimator", *RunOptions.model_fields])


@dataclass(frozen=True)
class Recipe:
    """A method with its options checked, and resolved for one image."""

    method: str
    options: Options
    unresolved: Options
    run_options: RunOptions
    warnings: list[str]

    def expected_forwards(self, forwards_a_second: float) -> int:
        """Roughly, before any has run. The rate is 0 if it is unknown."""
        if not isinstance(self.options, SamplingOptions):
            return self.options.expected_forwards()
        most, budget = self.options.masks, self.run_options
        if budget.time_budget and forwards_a_second:
            most = min(most, int(budget.time_budget * forwards_a_second))
        return most // 4 if budget.min_stability else most


def method_name(method: str | None) -> str:
    name = str(method or DEFAULT_METHOD).lower()
    if name not in METHODS:
        raise InvalidInput(f"method: there is no {method!r:.60}; choose among {', '.join(METHODS)}")
    return name


def make_recipe(inputs: Inputs, method: str | None, options: Mapping[str, Any]) -> Recipe:
    name = method_name(method)
    METHODS[name].check_applies(inputs.black_box)
    if inputs.segments and not METHODS[name].ranks_segments:
        able = " or ".join(each for each in METHODS if METHODS[each].ranks_segments)
        raise InvalidInput(f"segments: {name} has masks of its own; use {able}")
    fields = METHODS[name].options.model_fields.keys()
    given = {key: value for key, value in options.items() if value is not None}
    run_options = RunOptions.parse({key: given[key] for key in given.keys() & RunOptions.model_fields.keys()})
    own = {key: value for key, value in given.items() if key in fields or key not in COMMON_OPTIONS}
    idle = given.keys() - own.keys() - {"seed", "standard_error"}
    parsed = METHODS[name].options.parse(own)
    if isinstance(parsed, SamplingOptions):
        idle -= Budget.model_fields.keys()
        if "masks" not in own and (most := run_options.most_masks(parsed.resolved(inputs).most_masks(inputs))):
            parsed = parsed.model_copy(update={"masks": most})
        parsed.resolved(inputs).check_limits(inputs)
    warnings = [f"{key} has no effect on {name}" for key in sorted(idle)]
    recipe = Recipe(name, parsed.resolved(inputs), parsed, run_options, warnings)
    inputs.limits.check("pixels", _pixels_sent(inputs, recipe), "targets × the image's pixels")
    return recipe


def _pixels_sent(inputs: Inputs, recipe: Recipe) -> int:
    return inputs.target_count * (1 + recipe.run_options.standard_error) * prod(inputs.chip.placement.image_size)


def explain_progressively(
    subject: Subject, recipe: Recipe, began: float, *, previews: bool
) -> Iterator[list[Explanation]]:
    """The answer for each target and, with `previews`, those from fewer masks before it."""
    runner, backdrop = Runner(subject), backdrop_of(subject.chip, subject.regions)

    def report(options: Options, result: Maps) -> list[Explanation]:
        pixels, forwards = prod(subject.chip.placement.image_size), subject.own_forwards + runner.forwards
        with reserving(4 * _pixels_sent(subject, recipe) + 24 * pixels + 32 * prod(subject.size)):
            targets = range(subject.target_count)
            return [_explanation(subject, recipe, options, result, index, forwards, backdrop) for index in targets]

    for options, result in _stages(subject, recipe, runner, began, previews=previews):
        if previews:
            yield report(options, result)
    if not previews:
        yield report(options, result)


def _stages(
    subject: Subject, recipe: Recipe, runner: Runner, began: float, *, previews: bool
) -> Iterator[tuple[Options, Maps]]:
    """The method's maps at each count of masks that the budget asks for."""
    run, options, budget = METHODS[recipe.method].run, recipe.options, recipe.run_options
    result: Any
    if not isinstance(options, SamplingOptions):
        with reserving(options.working_bytes(subject)):
            result = run(subject, options, runner)
        yield options, result
        return

    def stability() -> float:
        return float(min(estimate.stability for estimate in result.maps))

    if not (budget.time_budget or budget.min_stability):
        current_call().job.plan(options.masks)
    refinement: Any = None
    for count in budget.counts(options.masks, began, stability, previews=previews):
        options = recipe.unresolved.model_copy(update={"masks": count}).resolved(subject)
        with reserving(options.working_bytes(subject)):
            if refinement:
                result = refinement.send(options)
            else:
                refinement = run(subject, options, runner)
                result = next(refinement)
        yield options, result


def _explanation(
    subject: Subject, recipe: Recipe, options: Options, result: Maps, index: int, forwards: int, backdrop: Backdrop
) -> Explanation:
    checkpoint()
    placement, recorded = subject.chip.placement, options.model_dump(mode="json")
    target, score, estimate = subject.targets[index], subject.own_probabilities[index], result.maps[index]
    finding = None
    if result.scores is not None:
        unmasked = float(subject.target_probabilities[index])
        log_odds = bool(subject.rival) if result.log_odds is None else result.log_odds
        finding = judge_scores(target.label, unmasked, result.scores[:, index], log_odds=log_odds)
    if finding and finding.only_noise and recorded.get("estimator") != "paper":
        estimate = Estimate(np.zeros(subject.size))
    elif not finding and np.ptp(estimate.values) == 0:
        finding = Finding(f"{UNINFORMATIVE}: it is flat for {target.label}", informative=False)
    warnings = [*subject.chip.notes.warnings, *recipe.warnings, *([finding.warning] if finding else [])]

    unknown = options.why_errors_are_unknown()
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
    table, classes = [], subject.named_targets[index].class_probabilities(subject.outputs[None])[0]
    if subject.segments:
        table = ranked(subject.segments, result.effects[index], placement, errors_known=not unknown)
    return Explanation(
        saliency=saliency,
        informative=finding is None or finding.informative,
        seen=placement.seen,
        standard_error=standard_error,
        stability=stability,
        target=target.index,
        label=target.label,
        score=score,
        top_label=subject.black_box.labels[classes.argmax()] if classes.any() else target.label,
        top_score=float(classes.max()),
        method=recipe.method,
        options=recorded,
        details=result.details[index] if result.details else {},
        forwards=forwards,
        warnings=warnings,
        provenance=subject.provenance,
        versus=subject.rival.label if subject.rival else None,
        ranked=table,
        detection=subject.detections[index].detection if subject.detections else None,
        backdrop=backdrop,
        **region_shares(subject, subject.regions, np.maximum(placement.crop(saliency), 0)),
    )
