"""Figures of maps and their scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.text import Text

from masklight.arrays import Floats
from masklight_cli.pictures import overlay
from masklight_cli.printing import headline, with_baselines
from masklight_client import Evaluation, Explanation

COLOURS = colormaps["bwr"]  # as `overlay` paints
PANEL = 3.0  # inches
EVIDENCE = "against  ←  evidence  →  for"


def explanation_figure(picture: Floats, explanation: Explanation) -> Figure:
    figure, (left, right) = _panels(1, 2, picture, extra_width=1)
    draw_picture(left, picture, "image")
    scale = draw_map(right, picture, explanation.saliency, f"{explanation.method}, {explanation.forwards:,} forwards")
    figure.colorbar(scale, ax=right, label=EVIDENCE, shrink=0.9)
    figure.suptitle(headline(explanation))
    if explanation.warnings:
        figure.supxlabel("\n".join(explanation.warnings), fontsize="small", color="firebrick", wrap=True)
    return figure


def curves_figure(picture: Floats, saliency: Floats, evaluation: Evaluation) -> Figure:
    figure, (left, *curves) = _panels(1, 3, None, extra_width=2)
    figure.colorbar(draw_map(left, picture, saliency, evaluation.name), ax=left, label=EVIDENCE, shrink=0.8)
    for axes, metric, action in zip(curves, ("insertion", "deletion"), ("put back", "taken away"), strict=True):
        for each in with_baselines([evaluation]):
            curve, area = getattr(each, f"{metric}_curve"), getattr(each, f"{metric}_auc")
            style = "-" if each is evaluation else ":"
            axes.plot(np.linspace(0, 1, len(curve)), curve, style, label=f"{each.name}: {area:.3f}")
        axes.set(title=f"{metric} ({evaluation.protocol[f'{metric}_fill']})", xlabel=f"share of pixels {action}")
        axes.set(xlim=(0, 1), ylabel="score")
        axes.set_ylim(bottom=0)
        axes.legend(fontsize="small", title="area", title_fontsize="small")
    figure.suptitle(headline(evaluation))
    return figure


def comparison_figure(rows: Sequence[tuple[Floats, Mapping[str, Evaluation]]], widest: int = 5) -> Figure:
    """For each picture: itself, then each method's map with its scores."""
    panels = 1 + len(rows[0][1])
    lines = -(-panels // widest)
    columns = -(-panels // lines)
    figure, axes = _panels(lines * len(rows), columns, rows[0][0], extra_width=1)
    for each in axes:
        each.set_axis_off()
    for index, (picture, evaluations) in enumerate(rows):
        first, *others = axes[index * lines * columns :][:panels]
        draw_picture(first, picture, headline(next(iter(evaluations.values()))))
        for panel, evaluation in zip(others, evaluations.values(), strict=True):
            figures = {"overall": evaluation.overall, "proportion": evaluation.proportion}
            scores = ", ".join(f"{name} {value:z.2f}" for name, value in figures.items() if value is not None)
            if evaluation.explanation:
                draw_map(panel, picture, evaluation.explanation.saliency, f"{evaluation.name}\n{scores}")
    scale = ScalarMappable(Normalize(-1, 1), COLOURS)
    label = f"{EVIDENCE}\n(share of each map's peak)"
    figure.colorbar(scale, ax=axes, label=label, shrink=min(0.9, 1.6 / (lines * len(rows))), ticks=[-1, 0, 1])
    return figure


def draw_picture(axes: Axes, picture: Floats, title: str) -> None:
    axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
    axes.set_title(title, fontsize="medium")
    axes.set_axis_off()


def draw_map(axes: Axes, picture: Floats, saliency: Floats, title: str) -> ScalarMappable:
    """The picture is grey, so that all colour is evidence."""
    draw_picture(axes, picture.mean(axis=2) if picture.ndim == 3 else picture, title)
    peak = float(np.abs(saliency).max()) or 1
    axes.imshow(overlay(saliency))
    return ScalarMappable(Normalize(-peak, peak), COLOURS)


def save(figure: Figure, path: Path, dpi: int = 130) -> None:
    for text in figure.findobj(Text):
        text.set_parse_math(False)  # a label with dollar signs is text, not a formula
    figure.savefig(path, dpi=dpi)


def _panels(rows: int, columns: int, picture: Floats | None, extra_width: float) -> tuple[Figure, list[Any]]:
    aspect = 1 if picture is None else float(np.clip(picture.shape[0] / picture.shape[1], 0.6, 1.6))
    figure = Figure(figsize=(columns * PANEL + extra_width, rows * (PANEL * aspect + 0.4) + 0.2), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)
