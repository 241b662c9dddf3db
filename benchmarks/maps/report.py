"""The tables of each suite, and the plot of the panel's score against time."""

import itertools

import numpy as np
from matplotlib.figure import Figure

from benchmarks.maps.panel import CENTRE, FILLS, our_name
from benchmarks.maps.suites import SUITES
from benchmarks.support.tables import interval, show

OURS = "Masklight auto"
MARKERS = "ov^<>DsXP"


def ladders(suite, scores, costs):
    """For each explainer, the seconds and the mean score of each of its budgets."""
    runs = {OURS: [our_name(masks) for masks in suite.our_masks]}
    runs |= {name: list(map(str, peers)) for name, peers in itertools.groupby(suite.peers, lambda peer: peer.name)}
    return {name: [(costs[run].seconds, scores[run].mean()) for run in each] for name, each in runs.items()}


def seconds_to_reach(ladder, score):
    """Between two budgets, the score is taken to grow with the logarithm of the time. Infinite if it never does."""
    if ladder[0][1] >= score:
        return ladder[0][0]
    for (sooner, lower), (later, higher) in itertools.pairwise(ladder):
        if higher >= score:
            return sooner * (later / sooner) ** ((score - lower) / (higher - lower))
    return np.inf


def show_tables(name, suite, scores, costs):
    best = max(map(str, suite.peers), key=lambda run: scores[run].mean())
    rows = []
    for run, figures in scores.items():
        cost = costs.get(run)
        spent = [f"{cost.forwards:,}", f"{cost.seconds:.3g}", f"{cost.megabytes:.0f}"] if cost else [""] * 3
        lead = "" if run == best else interval((figures - scores[best]).mean(axis=1))
        rows.append([run, *spent, f"{figures.mean():.3f}", lead, *(f"{each:.2f}" for each in figures.mean(axis=0))])
    headers = ["", "forwards", "seconds", "peak MB", "panel", f"less {best}", *FILLS]
    show(f"{name}, {len(scores[CENTRE])} images", headers, rows)

    peers, rows = ladders(suite, scores, costs), []
    ours = peers.pop(OURS)
    levels = {our_name(masks): score for masks, (_, score) in zip(suite.our_masks, ours, strict=True)}
    for run, score in (levels | {best: scores[best].mean()}).items():
        own = costs[run].seconds if run in levels else seconds_to_reach(ours, score)
        theirs, fastest = min((seconds_to_reach(ladder, score), peer) for peer, ladder in peers.items())
        reached = [fastest, f"{theirs:.3g}", f"{theirs / own:.1f}"] if np.isfinite(theirs) else ["none", "", ""]
        rows.append([run, f"{own:.3g}", *reached])
    show("The time to reach a score", ["the score of", "our seconds", "the fastest peer", "its seconds", "×"], rows)


def plot(results, path):
    """`results` has the scores and the costs of each suite, by the suite's name."""
    figure, styles = Figure((3.6 * len(results) + 1.8, 3.4), layout="constrained"), {OURS: "ko-"}
    for axes, (name, (scores, costs)) in zip(
        figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True
    ):
        for explainer, ladder in ladders(SUITES[name], scores, costs).items():
            style = styles.setdefault(explainer, f"C{len(styles) - 1}{MARKERS[len(styles)]}-")
            axes.plot(*zip(*ladder, strict=True), style, label=explainer)
        axes.axhline(scores[CENTRE].mean(), color="grey", linestyle=":", label="the centre")
        axes.set(title=name, xscale="log", xlabel="seconds")
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("the panel's score")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)
