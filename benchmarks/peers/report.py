"""The table of each suite, and the plot of faithfulness against time."""

from matplotlib.figure import Figure

from benchmarks.peers.scores import OURS
from benchmarks.peers.times import BARE
from benchmarks.support.tables import interval, show

PEER_MARKERS = "v^<>DsX"


def show_table(name, suite, scores, costs):
    peers = [peer.name for peer in suite.peers]
    fastest_rise = min(costs[peer].seconds for peer in peers if "RISE" in peer)
    best = [max(peers, key=lambda peer: scores[peer][:, fill].mean()) for fill in range(2)]
    rows = []
    for explainer, cost in costs.items():
        row = [explainer, f"{cost.forwards:,}", f"{cost.seconds:.3g}", f"{fastest_rise / cost.seconds:.1f}"]
        row.append("" if explainer == BARE else f"{cost.megabytes:.0f}")
        for fill, rival in enumerate(best if explainer in scores else ()):
            overall = scores[explainer][:, fill]
            lead = "" if explainer == rival else interval(overall - scores[rival][:, fill])
            row += [f"{overall.mean():.3f}", lead]
        rows.append(row)
    headers = ["", "forwards", "seconds", "× the fastest peer RISE's speed", "peak MB"]
    headers += ["overall", f"less {best[0]}", f"overall under {suite.other_fill}", f"less {best[1]}"]
    show(f"{name}, {len(scores[peers[0]])} images", headers, rows)


def plot(results, path):
    """`results` has the scores and the costs of each suite."""
    figure = Figure((3.6 * len(results) + 1.8, 3.4), layout="constrained")
    for axes, (name, (scores, costs)) in zip(
        figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True
    ):
        points = {each: (costs[each].seconds, overall[:, 0].mean()) for each, overall in scores.items()}
        axes.plot(*zip(*(points.pop(each) for each in OURS), strict=True), "o-", color="black", label="Masklight auto")
        for (peer, point), marker in zip(points.items(), PEER_MARKERS, strict=True):
            axes.plot(*point, marker, label=peer)
        axes.set(title=name, xscale="log", xlabel="seconds")
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("insertion − deletion")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)
