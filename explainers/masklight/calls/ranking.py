"""The table of a caller's segments, or of a chip's scatterers."""

import numpy as np

from masklight.estimators.estimate import Estimate
from masklight.images.placement import Placement
from masklight.images.segments import Segments
from masklight_api import Segment

Z = 1.96


def ranked(segments: Segments, effects: Estimate, placement: Placement, *, errors_known: bool) -> list[Segment]:
    """The strongest evidence for the target first."""
    margins = Z * effects.standard_error if errors_known else np.full(len(effects.values), np.inf)
    positions = placement.points_to_image(segments.positions).tolist()
    rows = [
        Segment(label, row, column, effect, [effect - margin, effect + margin])
        for label, (row, column), effect, margin in zip(
            segments.labels, positions, effects.values.tolist(), margins.tolist(), strict=False
        )
    ]
    return sorted(rows, key=lambda each: -each.effect)
