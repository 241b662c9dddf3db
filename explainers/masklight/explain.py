"""Runs a method on a case, and reports its maps in the image's own coordinates."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from masklight.case import Case
from masklight.errors import InvalidInput
from masklight.methods import DEFAULT_METHOD, METHODS
from masklight.methods.base import Options
from masklight.results import Explanation

# Callers loop over methods with these, so one that doesn't apply is no error.
COMMON_OPTIONS = frozenset(["masks", "fill", "seed", "estimator"])
HARDLY = 1e-3


@dataclass(frozen=True)
class Recipe:
    """A method with its options checked and resolved for one case."""

    method: str
    options: Options
    warnings: list[str]


def method_name(method: str | None) -> str:
    name = str(method or DEFAULT_METHOD).lower()
    if name not in METHODS:
        raise InvalidInput(f"method: there is no {method!r:.60}; choose among {', '.join(METHODS)}")
    return name


def make_recipe(case: Case, method: str | None, options: Mapping[str, Any]) -> Recipe:
    name = method_name(method)
    schema = METHODS[name].options
    idle = {key for key in COMMON_OPTIONS - schema.model_fields.keys() if key in options}
    parsed = schema.parse({key: value for key, value in options.items() if key not in idle})
    warnings = [f"{key} has no effect on {name}" for key in sorted(idle - {"seed"}) if options[key] is not None]
    return Recipe(name, parsed.resolved(case), warnings)


def explain(case: Case, recipe: Recipe) -> list[Explanation]:
    placement = case.chip.placement
    case.limits.check("pixels", len(case.targets) * prod(placement.image_size), "targets × the image's pixels")
    scores = case.scores
    own_forwards, before = case.classifier.network.fixed_batch or 1, case.job.forwards
    result = METHODS[recipe.method].run(case, recipe.options)
    options = recipe.options.model_dump(mode="json")

    explanations = []
    for index, (target, saliency) in enumerate(zip(case.targets, result.maps, strict=True)):
        warnings = case.chip.notes.warnings + recipe.warnings
        masked = None if result.scores is None else result.scores[:, index]
        if masked is not None and np.ptp(masked) < HARDLY:
            warnings.append(
                f"the map carries no information: the score of {target.label} hardly moved under masking "
                f"({masked.min():.4g} to {masked.max():.4g})"
            )
            # What is left is the masks' own noise, unless a tiny score moved by much of itself.
            if np.ptp(masked) <= HARDLY * masked.max() and options.get("estimator") != "paper":
                saliency = np.zeros_like(saliency)
        elif np.ptp(saliency) == 0:
            warnings.append(f"the map carries no information: it is flat for {target.label}")
        explanations.append(
            Explanation(
                saliency=placement.to_image(saliency),
                target=target.index,
                label=target.label,
                score=float(scores[index]),
                top_label=case.top.label,
                top_score=float(case.probabilities.max()),
                method=recipe.method,
                options=options,
                details=result.details[index] if result.details else {},
                forwards=own_forwards + case.job.forwards - before,
                warnings=warnings,
                provenance=case.provenance,
            )
        )
    return explanations
