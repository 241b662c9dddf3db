"""Whether the masks moved the model's score enough for a map to mean anything."""

from dataclasses import dataclass

import numpy as np

from masklight.core.arrays import Floats

SMALLEST_CHANGE = 1e-3  # of a probability, or of log-odds
ROUNDING = 1e-6  # relative, of a float32 score
UNINFORMATIVE = "the map carries no information"


@dataclass(frozen=True)
class Finding:
    warning: str
    informative: bool
    only_noise: bool = False


def judge_scores(label: str, score: float, masked: Floats, *, log_odds: bool) -> Finding | None:
    """None if all is well. `masked` holds the scores under the masks, on the scale that the method works on."""
    probabilities = 0.5 + 0.5 * np.tanh(masked / 2) if log_odds else masked
    if np.ptp(probabilities) >= SMALLEST_CHANGE:
        return None
    if log_odds:
        only_noise = np.ptp(masked) <= max(SMALLEST_CHANGE, ROUNDING * float(np.abs(masked).max()))
    else:  # a probability close to 0 or 1 still says something if it moves by much of its distance from there
        distance = min(masked.max(), 1 - masked.min())
        only_noise = np.ptp(masked) <= max(SMALLEST_CHANGE * distance, ROUNDING * masked.max())
    span = f"{probabilities.min():.4g} to {probabilities.max():.4g}"
    if score - probabilities.max() > SMALLEST_CHANGE and not only_noise:
        sank = f"every mask sank the score of {label} ({span}), so the map rests on tiny scores; try another fill"
        return Finding(sank, informative=True)
    if log_odds and not only_noise:
        return None
    saturated = not log_odds and min(score, 1 - score) < SMALLEST_CHANGE
    advice = "; auto works on log-odds, which may still move" if saturated else ""
    warning = f"{UNINFORMATIVE}: the score of {label} hardly moved under masking ({span}){advice}"
    return Finding(warning, informative=False, only_noise=bool(only_noise))
