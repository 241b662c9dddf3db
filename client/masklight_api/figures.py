"""Figures of the results. They need Matplotlib, which the SDK alone has under its extra `plot`."""

import io
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import figure
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from matplotlib.text import Text

from masklight_api.box import Box
from masklight_api.colours import overlay
from masklight_api.detection import Detection
from masklight_api.results import Backdrop, Evaluation, Explanation, Floats, Prediction, Segment, headline

COLOURS = ListedColormap(overlay(np.linspace(-1, 1, 255)))
OUTLINES = ("gold", "springgreen", "violet", "darkorange", "cyan")
MOST_NUMBERED, MOST_NAMED = 12, 30
PANEL = 3.0  # inches
EVIDENCE = "against  ←  evidence  →  for"


class Figure(figure.Figure):
    """It shows in a notebook without pyplot, and keeps users' labels as text."""

    def draw(self, renderer: Any) -> None:
        for text in self.findobj(Text):
            text.set_parse_math(False)  # dollar signs would begin a formula
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png", dpi=90)
        return file.getvalue()


def draw(result: Any) -> Figure:
    if isinstance(result, Mapping):
        return comparison_figure([result])
    drawers: dict[type, Any] = {Explanation: _explanation, Evaluation: _evaluation, Prediction: _prediction}
    drawn: Figure = drawers[type(result)](result)
    drawn.suptitle(headline(result))
    if result.warnings:
        drawn.supxlabel("\n".join(result.warnings), fontsize="small", color="firebrick", wrap=True)
    return drawn


def _prediction(prediction: Prediction) -> Figure:
    if prediction.backdrop and prediction.backdrop.window:
        height, width = size = prediction.backdrop.window.size
        drawn = Figure(figsize=(8, float(np.clip(8 * height / width, 3, 10)) + 0.5), layout="constrained")
        _draw_image(axes := drawn.subplots(), prediction.backdrop, size, None, "")
        _draw_boxes(axes, prediction.detections, prediction.backdrop, size, named=MOST_NAMED)
        return drawn
    drawn, (axes,) = _panels(1, 1, None, extra_width=2)
    top = prediction.probabilities.argsort()[-5:]
    axes.barh(range(len(top)), prediction.probabilities[top], tick_label=[prediction.labels[index] for index in top])
    axes.set(xlim=(0, 1), xlabel="probability")
    return drawn


def _explanation(explanation: Explanation) -> Figure:
    drawn, (left, right, *table) = _panels(1, 2 + bool(explanation.ranked), explanation.saliency, extra_width=1)
    _draw_image(left, explanation.backdrop, explanation.saliency.shape, explanation.seen, "image")
    title = f"{explanation.method}, {explanation.forwards:,} forwards, {_stability(explanation)}"
    _colour_bar(drawn, _draw_map(right, explanation, title), right, explanation.backdrop, label=EVIDENCE, shrink=0.9)
    if table:
        _draw_ranking(left, table[0], explanation.ranked)
    return drawn


def _draw_ranking(picture: Axes, axes: Axes, ranked: list[Segment]) -> None:
    """The strongest effects either way, numbered on the picture by their rank."""
    shown = sorted(sorted(enumerate(ranked, 1), key=lambda each: -abs(each[1].effect))[:MOST_NUMBERED])
    halo = [withStroke(linewidth=2, foreground="black")]
    for place, (rank, each) in enumerate(shown):
        picture.text(
            each.column + 0.5,
            each.row + 0.5,
            str(rank),
            color="yellow",
            fontsize="x-small",
            ha="center",
            va="center",
            path_effects=halo,
        )
        axes.barh(place, each.effect, color=COLOURS(0.95 if each.effect > 0 else 0.05))
        axes.plot(each.interval, [place, place], color="black", linewidth=1)
    axes.set_yticks(range(len(shown)), [f"{rank} (label {each.label})" for rank, each in shown], fontsize="small")
    axes.set_title(f"{len(shown)} of {len(ranked)} segments, by rank", fontsize="medium")
    axes.set(xlabel="effect, with its 95% interval")
    axes.invert_yaxis()


def _evaluation(evaluation: Evaluation) -> Figure:
    has_curves = evaluation.insertion_curve is not None
    drawn, (left, *curves) = _panels(1, 1 + 2 * has_curves, None, extra_width=2)
    shown = evaluation.explanation or evaluation
    _colour_bar(drawn, _draw_map(left, shown, _caption(evaluation)), left, shown.backdrop, label=EVIDENCE, shrink=0.8)
    for axes, metric, action in zip(curves, ("insertion", "deletion"), ("put back", "taken away"), strict=False):
        for each in (evaluation, *evaluation.baselines.values()):
            curve, area = getattr(each, f"{metric}_curve"), getattr(each, f"{metric}_auc")
            style = "-" if each is evaluation else ":"
            axes.plot(np.linspace(0, 1, len(curve)), curve, style, label=f"{each.name}: {area:.3f}")
        axes.set(title=f"{metric} ({evaluation.protocol[f'{metric}_fill']})", xlabel=f"share of pixels {action}")
        axes.set(xlim=(0, 1), ylabel="score")
        axes.set_ylim(bottom=0)
        axes.legend(fontsize="small", title="area", title_fontsize="small")
    return drawn


def comparison_figure(rows: Sequence[Mapping[str, Evaluation]], widest: int = 5) -> Figure:
    """For each image: itself, then each map with its scores."""
    panels = 1 + len(rows[0])
    lines = -(-panels // widest)
    columns = -(-panels // lines)
    firsts = [next(iter(row.values())) for row in rows]
    drawn, axes = _panels(lines * len(rows), columns, _values(firsts[0].explanation or firsts[0]), extra_width=1)
    for each in axes:
        each.set_axis_off()
    for index, (evaluations, first) in enumerate(zip(rows, firsts, strict=True)):
        picture, *others = axes[index * lines * columns :][:panels]
        shown = first.explanation or first
        _draw_image(picture, shown.backdrop, _values(shown).shape, shown.seen, headline(first))
        for panel, evaluation in zip(others, evaluations.values(), strict=True):
            _draw_map(panel, evaluation.explanation or evaluation, _caption(evaluation))
    scale, label = ScalarMappable(Normalize(-1, 1), COLOURS), f"{EVIDENCE}\n(share of each map's peak)"
    shrink = min(0.9, 1.6 / (lines * len(rows)))
    _colour_bar(drawn, scale, axes, shown.backdrop, label=label, shrink=shrink, ticks=[-1, 0, 1])
    return drawn


def _stability(explanation: Explanation) -> str:
    return f"stability {explanation.stability:.2f}"


def _caption(evaluation: Evaluation) -> str:
    name = f"{evaluation.name}, {_stability(evaluation.explanation)}" if evaluation.explanation else evaluation.name
    scores = {"overall": evaluation.overall, "neutral": evaluation.neutral, "proportion": evaluation.proportion}
    return "\n".join([name, ", ".join(f"{key} {value:.2f}" for key, value in scores.items() if value is not None)])


def _values(result: Explanation | Evaluation) -> Floats:
    values = result.saliency if isinstance(result, Explanation) else result.sketch
    return np.zeros((1, 1)) if values is None else values


def _draw_image(
    axes: Axes, backdrop: Backdrop | None, size: tuple[int, ...], seen: Box | None, title: str, *, grey: bool = False
) -> None:
    """With the regions and the model's crop outlined. `size` sets the coordinates."""
    axes.set_title(title, fontsize="medium")
    axes.set_axis_off()
    extent, key = (0, size[1], size[0], 0), []
    if backdrop:
        picture = backdrop.picture.mean(axis=2) if grey and backdrop.picture.ndim == 3 else backdrop.picture
        axes.imshow(picture, cmap="gray", vmin=0, vmax=255, extent=extent)
        for number, (name, colour) in enumerate(zip(backdrop.region_names, itertools.cycle(OUTLINES)), 1):
            inside = np.asarray(backdrop.regions == number)
            if inside.any() and not inside.all() and min(inside.shape) > 1:
                axes.contour(
                    inside, [0.5], colors=colour, linewidths=0.9, extent=(0, size[1], 0, size[0]), origin="lower"
                )
                key.append(Line2D([], [], color=colour, label=name))
    if seen and seen.size != size:
        corner, (height, width) = (seen.column_start, seen.row_start), seen.size
        axes.add_patch(Rectangle(corner, width, height, fill=False, edgecolor="white", linestyle="--", zorder=3))
        key.append(Line2D([], [], color="white", linestyle="--", label="the model sees"))
    axes.set(xlim=extent[:2], ylim=extent[2:])
    if key and not grey:
        axes.legend(handles=key[-6:], fontsize="x-small", loc="lower right", facecolor="black", labelcolor="white")


def _draw_boxes(
    axes: Axes, detections: Sequence[Detection], backdrop: Backdrop, size: tuple[int, ...], named: int = 0
) -> None:
    """The first so many are `named`. `size` is that of the backdrop in the axes' coordinates."""
    window = backdrop.window or Box(0, size[0], 0, size[1])
    origin, scale = (window.column_start, window.row_start), np.divide(size[:2], window.size)[::-1]
    for rank, each in enumerate(detections):
        corner, far = (np.reshape(each.xyxy, (2, 2)) - origin) * scale
        colour = OUTLINES[(each.class_index or 0) % len(OUTLINES)]
        axes.add_patch(Rectangle(tuple(corner), *(far - corner), fill=False, edgecolor=colour, linewidth=1, zorder=3))
        if rank < named:
            halo = [withStroke(linewidth=2, foreground="black")]
            text = f"{each.label} {each.score:.2f}"
            axes.text(corner[0], corner[1], text, color=colour, fontsize="small", va="bottom", path_effects=halo)


def _draw_map(axes: Axes, result: Explanation | Evaluation, title: str) -> ScalarMappable:
    """Over a grey picture, so that all red and blue is evidence."""
    values = _values(result)
    _draw_image(axes, result.backdrop, values.shape, result.seen, title, grey=True)
    if result.detection and result.backdrop:
        _draw_boxes(axes, [result.detection], result.backdrop, values.shape)
    peak = float(np.abs(values).max()) or 1
    return axes.imshow(values, cmap=COLOURS, vmin=-peak, vmax=peak, extent=(0, values.shape[1], values.shape[0], 0))


def _colour_bar(drawn: Figure, scale: ScalarMappable, axes: Any, backdrop: Backdrop | None, **style: Any) -> None:
    """The colours are partly clear, so the bar gets the picture's typical grey behind them."""
    level = float(np.median(backdrop.picture)) / 255 if backdrop else 1.0
    drawn.colorbar(scale, ax=axes, **style).ax.set_facecolor((level, level, level))


def _panels(rows: int, columns: int, shown: Floats | None, extra_width: float) -> tuple[Figure, list[Any]]:
    aspect = 1 if shown is None else float(np.clip(shown.shape[0] / shown.shape[1], 0.6, 1.6))
    drawn = Figure(figsize=(columns * PANEL + extra_width, rows * (PANEL * aspect + 0.4) + 0.2), layout="constrained")
    return drawn, list(drawn.subplots(rows, columns, squeeze=False).flat)
