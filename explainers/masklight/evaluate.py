"""Scores maps on a case: the caller's, those of named methods, and the baselines."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from masklight.arrays import Floats, shape_text
from masklight.case import Case
from masklight.errors import InvalidInput
from masklight.explain import COMMON_OPTIONS, Recipe, RunOptions, explain, make_recipe, method_name
from masklight.fills import NoClutter
from masklight.images.formats import Source, read_samples
from masklight.images.pixels import check_finite
from masklight.methods import METHODS
from masklight.metrics.ablation import ablations
from masklight.metrics.baselines import baseline_maps
from masklight.metrics.faithfulness import SMALLEST_SCORE, faithfulness
from masklight.metrics.location import location, selected_regions
from masklight.metrics.protocol import Protocol
from masklight.results import Evaluation, Explanation
from masklight.runtime.call import reserving

RANKING_BYTES, LOCATION_BYTES = 80, 48  # for each pixel

MethodSpec = str | Mapping[str, Any]  # a name, or options with the keys "method" and, to tell two apart, "name"


def compare(
    case: Case, maps: Mapping[str, Source], methods: Sequence[MethodSpec], options: Mapping[str, Any]
) -> dict[str, Evaluation]:
    """`options` holds the protocol, and options for whichever of the methods have them."""
    count = len(maps) + len(methods)
    case.limits.check("targets", count, "maps and methods")
    case.limits.check("pixels", count * prod(case.chip.placement.image_size), "maps × the image's pixels")
    protocol = Protocol.parse({key: value for key, value in options.items() if key in Protocol.model_fields})
    case.limits.check("masks", 2 * protocol.steps, "steps (twice as many masks)")
    recipes = _recipes(case, methods, options)
    if len(maps.keys() | recipes.keys()) < count:
        raise InvalidInput('methods: two maps or methods have the same name; give one of them another "name"')
    given = {name: _read_map(case, source) for name, source in maps.items()}
    if case.regions and "location" in protocol.metrics:
        protocol = protocol.model_copy(update={"select": selected_regions(case, case.regions, protocol)})

    evaluations = [score_map(case, name, saliency, protocol) for name, saliency in given.items()]
    for name, recipe in recipes.items():
        case.call.started = time.perf_counter()  # each method gets a whole time budget
        (explanation,) = explain(case, recipe)
        evaluations.append(score_map(case, name, explanation.saliency, protocol, explanation))

    before = case.call.forwards
    baselines = _score_baselines(case, protocol) if protocol.baselines else {}
    without, warnings = {}, []
    if case.regions and "ablation" in protocol.metrics:
        try:
            without = ablations(case, case.regions, protocol)
        except NoClutter as reason:
            warnings.append(f"there are no ablations: {str(reason).removeprefix('fill: ')} as ablation_fill")
    extra = case.call.forwards - before
    return {
        each.name: replace(
            each,
            baselines=baselines,
            ablations=without,
            forwards=each.forwards + extra,
            warnings=warnings + each.warnings,
        )
        for each in evaluations
    }


def _score_baselines(case: Case, protocol: Protocol) -> dict[str, Evaluation]:
    with reserving(48 * prod(case.size) + 16 * prod(case.chip.placement.image_size)):
        blind = baseline_maps(case.chip, protocol.seed)
        return {name: score_map(case, name, case.chip.placement.to_image(blind[name]), protocol) for name in blind}


def score_map(
    case: Case, name: str, saliency: Floats, protocol: Protocol, explanation: Explanation | None = None
) -> Evaluation:
    (target,), (score,) = case.targets, case.scores
    placement = case.chip.placement
    before = case.call.forwards
    with reserving(8 * saliency.size + RANKING_BYTES * prod(case.size)):
        figures = faithfulness(case, placement.to_model(saliency), protocol)
    warnings = list(explanation.warnings if explanation else case.chip.notes.warnings)
    if case.regions and "location" in protocol.metrics:
        with reserving(LOCATION_BYTES * saliency.size):
            figures |= location(case, case.regions, saliency, protocol)
        if not placement.crop(case.regions.union(protocol.select)).any():
            warnings.append("the region lies outside the part of the image that the model sees")
    seen = placement.crop(saliency)
    if seen.min() == seen.max():
        warnings.append("the map is flat: its pixels are ranked at random, and it never hits")
    elif seen.max() <= 0 and protocol.scaling == "positive":
        warnings.append("the map has no positive value, so its scaled form is all zero")
    if score <= SMALLEST_SCORE and "conservation-occlusion" in protocol.metrics:
        warnings.append(f"{target.label} scores 0 on the image, so there are no relative drops")
    earlier = explanation.forwards if explanation else case.own_forwards
    return Evaluation(
        name=name,
        target=target.index,
        label=target.label,
        score=float(score),
        protocol=protocol.model_dump(mode="json"),
        forwards=earlier + case.call.forwards - before,
        warnings=warnings,
        provenance=case.provenance,
        explanation=explanation,
        **figures,
    )


def _recipes(case: Case, methods: Sequence[MethodSpec], options: Mapping[str, Any]) -> dict[str, Recipe]:
    unused = {key for key, value in options.items() if value is not None} - Protocol.model_fields.keys()
    recipes = {}
    for spec in methods:
        own = {"method": spec} if isinstance(spec, str) else dict(spec)
        method = method_name(own.pop("method", None))
        name = str(own.pop("name", None) or method)
        takes = METHODS[method].options.model_fields.keys() | RunOptions.model_fields.keys()
        shared = {key: value for key, value in options.items() if key in takes}
        unused -= shared.keys() | COMMON_OPTIONS
        recipes[name] = make_recipe(case, method, shared | own)
    if unused:
        raise InvalidInput(
            f"{min(unused)!r:.60}: not an option of the methods named, nor of the protocol, "
            f"which has {', '.join(Protocol.model_fields)}"
        )
    return recipes


def _read_map(case: Case, source: Source) -> Floats:
    samples = read_samples(source, case.limits, "saliency")
    values = samples.values
    size = case.chip.placement.image_size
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
