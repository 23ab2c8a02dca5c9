"""The headline chart."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def draw(leads: Mapping[str, float], path: Path) -> None:
    names = sorted(leads, key=leads.__getitem__)
    figure = Figure(figsize=(7.5, 0.19 * len(names) + 0.7), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(names, [leads[n] for n in names], color=["#2a6f97" if leads[n] >= 1 else "#c1553b" for n in names])
    axes.bar_label(bars, fmt="%.1fx", padding=3, fontsize=8)
    axes.axvline(1, color="#444444", linewidth=0.8)
    axes.set_xlabel("speed of tcgen over that of the fastest library (in brackets)", fontsize=9)
    axes.tick_params(labelsize=8, left=False)
    axes.margins(x=0.08, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(exist_ok=True)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tcgen"}):
        figure.savefig(path, metadata={"Date": None})
