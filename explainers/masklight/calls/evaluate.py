"""Scores maps of an image: the caller's, those of named methods, and the baselines."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from math import prod
from typing import Any

import numpy as np

from masklight.calls.explain import COMMON_OPTIONS, Recipe, RunOptions, explain_progressively, make_recipe, method_name
from masklight.core.arrays import Floats, shape_text
from masklight.core.call import reserving
from masklight.core.errors import InvalidInput
from masklight.images.backdrop import backdrop_of
from masklight.images.formats import Source, read_samples
from masklight.images.pixels import check_finite
from masklight.images.regions import TARGET, from_shapes
from masklight.images.samples import thinned
from masklight.methods import METHODS
from masklight.metrics.ablation import ablations, no_ablations
from masklight.metrics.baselines import baseline_maps
from masklight.metrics.faithfulness import SMALLEST_SCORE, faithfulness
from masklight.metrics.location import location, selected_regions
from masklight.metrics.neutral import neutral
from masklight.metrics.options import MetricOptions
from masklight.perturbations.fills import NoClutter
from masklight.running.inputs import Inputs
from masklight.running.runner import Runner
from masklight.running.subject import Subject
from masklight_api import Box, Comparison, Evaluation, Explanation
from masklight_api.options import MethodSpec

RANKING_BYTES, LOCATION_BYTES = 80, 48  # for each pixel
BASELINES = 3


@dataclass(frozen=True)
class Plan:
    """What to score and how, with all of it checked."""

    maps: dict[str, Floats]
    recipes: dict[str, Recipe]
    protocol: MetricOptions

    def expected_forwards(self, forwards_a_second: float) -> int:
        scored = len(self.maps) + len(self.recipes) + BASELINES * self.protocol.baselines
        making = sum(recipe.expected_forwards(forwards_a_second) for recipe in self.recipes.values())
        neutral_steps = 2 * self.protocol.neutral_steps * ("neutral" in self.protocol.metrics)
        return making + 2 * (self.protocol.steps + neutral_steps) * scored


def make_plan(
    inputs: Inputs, maps: Mapping[str, Any], methods: Sequence[MethodSpec], options: Mapping[str, Any]
) -> Plan:
    """`options` holds the protocol, and options for whichever of the methods have them."""
    count = len(maps) + len(methods)
    inputs.limits.check("targets", count, "maps and methods")
    inputs.limits.check("pixels", count * prod(inputs.chip.placement.image_size), "maps × the image's pixels")
    protocol = MetricOptions.parse({key: value for key, value in options.items() if key in MetricOptions.model_fields})
    inputs.limits.check("masks", 2 * protocol.steps, "steps (twice as many masks)")
    inputs.limits.check("masks", 4 * protocol.neutral_steps, "neutral_steps (four times as many masks)")
    recipes = _recipes(inputs, methods, options)
    if len(maps.keys() | recipes.keys()) < count:
        raise InvalidInput('methods: two maps or methods have the same name; give one of them another "name"')
    return Plan({name: _read_map(inputs, source) for name, source in maps.items()}, recipes, protocol)


def compare(subject: Subject, plan: Plan) -> Comparison:
    if subject.detections and not subject.regions:
        box = subject.detections[0].detection.box
        subject = replace(subject, regions=from_shapes([(TARGET, box)], subject.chip, subject.limits))
    protocol, regions = plan.protocol, subject.regions
    if regions and "location" in protocol.metrics:
        protocol = protocol.model_copy(update={"select": selected_regions(subject, regions, protocol)})

    evaluations = [
        replace(score_map(subject, name, saliency, protocol), **_sketch(subject, saliency))
        for name, saliency in plan.maps.items()
    ]
    for name, recipe in plan.recipes.items():
        # Each method gets a whole time budget.
        ((explanation,),) = explain_progressively(subject, recipe, time.perf_counter(), previews=False)
        evaluations.append(score_map(subject, name, explanation.saliency, protocol, explanation))

    baselines = _score_baselines(subject, protocol) if protocol.baselines else {}
    without, warnings, runner = {}, [], Runner(subject)
    if regions and "ablation" in protocol.metrics:
        try:
            without = ablations(subject, regions, protocol, runner)
        except NoClutter as reason:
            warnings.append(no_ablations(reason))
    extra = runner.forwards + sum(each.forwards - subject.own_forwards for each in baselines.values())
    return Comparison(
        (
            each.name,
            replace(
                each,
                baselines=baselines,
                ablations=without,
                forwards=each.forwards + extra,
                warnings=warnings + each.warnings,
            ),
        )
        for each in evaluations
    )


def _sketch(subject: Subject, saliency: Floats) -> dict[str, Any]:
    """The fields of an Evaluation from which a caller's map is drawn."""
    small, seen = thinned(saliency).copy(), subject.chip.placement.seen
    rows, columns = np.divide(small.shape, saliency.shape)
    edges = np.round(np.multiply(astuple(seen), [rows, rows, columns, columns]))
    return {"sketch": small, "seen": Box(*map(int, edges)), "backdrop": backdrop_of(subject.chip, subject.regions)}


def _score_baselines(subject: Subject, protocol: MetricOptions) -> dict[str, Evaluation]:
    with reserving(48 * prod(subject.size) + 16 * prod(subject.chip.placement.image_size)):
        blind = baseline_maps(subject.chip, protocol.seed)
        return {
            name: score_map(subject, name, subject.chip.placement.to_image(blind[name]), protocol) for name in blind
        }


def score_map(
    subject: Subject, name: str, saliency: Floats, protocol: MetricOptions, explanation: Explanation | None = None
) -> Evaluation:
    (target,), (score,) = subject.targets, subject.own_probabilities
    placement = subject.chip.placement
    runner = Runner(subject)
    with reserving(8 * saliency.size + RANKING_BYTES * prod(subject.size)):
        as_seen = placement.to_model(saliency)
        ranks = protocol.ranks(as_seen)
        figures = faithfulness(subject, as_seen, ranks, protocol, runner)
        if "neutral" in protocol.metrics:
            figures |= neutral(subject, ranks, protocol, runner)
    warnings = list(explanation.warnings if explanation else subject.chip.notes.warnings)
    if subject.regions and "location" in protocol.metrics:
        with reserving(LOCATION_BYTES * saliency.size):
            figures |= location(subject, subject.regions, saliency, protocol)
        if not placement.crop(subject.regions.union(protocol.select)).any():
            warnings.append("the region lies outside the part of the image that the model sees")
    seen = placement.crop(saliency)
    if seen.min() == seen.max():
        warnings.append("the map is flat: its pixels are ranked at random, and it never hits")
    elif seen.max() <= 0 and protocol.scaling == "positive":
        warnings.append("the map has no positive value, so its scaled form is all zero")
    if subject.target_probabilities[0] <= SMALLEST_SCORE and "conservation-occlusion" in protocol.metrics:
        warnings.append(f"{target.label} scores 0 on the image, so there are no relative drops")
    earlier = explanation.forwards if explanation else subject.own_forwards
    return Evaluation(
        name=name,
        target=target.index,
        label=target.label,
        score=score,
        versus=subject.rival.label if subject.rival else None,
        protocol=protocol.model_dump(mode="json"),
        forwards=earlier + runner.forwards,
        warnings=warnings,
        provenance=subject.provenance,
        explanation=explanation,
        detection=subject.detections[0].detection if subject.detections else None,
        **figures,
    )


def _recipes(inputs: Inputs, methods: Sequence[MethodSpec], options: Mapping[str, Any]) -> dict[str, Recipe]:
    unused = {key for key, value in options.items() if value is not None} - MetricOptions.model_fields.keys()
    recipes = {}
    for spec in methods:
        own = {"method": spec} if isinstance(spec, str) else dict(spec)
        method = method_name(own.pop("method", None))
        name = str(own.pop("name", None) or method)
        takes = METHODS[method].options.model_fields.keys() | RunOptions.model_fields.keys()
        shared = {key: value for key, value in options.items() if key in takes}
        unused -= shared.keys() | COMMON_OPTIONS
        recipes[name] = make_recipe(inputs, method, shared | own)
    if unused:
        raise InvalidInput(
            f"{min(unused)!r:.60}: not an option of the methods named, nor of the protocol, "
            f"which has {', '.join(MetricOptions.model_fields)}"
        )
    return recipes


def _read_map(inputs: Inputs, source: Source) -> Floats:
    samples = read_samples(source, inputs.limits, "saliency")
    values = samples.values
    size = inputs.chip.placement.image_size
    if values.dtype.kind == "c" or [side for side in values.shape if side > 1] != [side for side in size if side > 1]:
        raise InvalidInput(
            f"saliency: it is {values.dtype.name} {shape_text(values.shape)}, but must be real and of the "
            f"image's size (the window's, if there is one), {shape_text(size)}"
        )
    with reserving(32 * values.size):
        values, _ = samples.decoded()  # no-data is no evidence
        check_finite(values, "saliency")
        # No metric depends on the map's scale, and this keeps any float64 map within float32's range.
        floats = values.reshape(size).astype(np.float64)
        scaled: Floats = np.ldexp(floats, -np.frexp(np.abs(floats).max())[1]).astype(np.float32)
    return scaled
