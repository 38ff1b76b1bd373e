"""A dot for each row of a section, on a scale where winning and losing look alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .results import BOTH, FORWARD, Row
from .targets import mean_speedup


def draw_chart(rows: Sequence[Row], path: Path) -> None:
    by_name = defaultdict(list)
    for row in rows:
        by_name[row.name].append(row)
    names = sorted(by_name, key=lambda name: mean_speedup(by_name[name]))
    low = min(0.5, *(row.speedup for row in rows)) / 1.2
    high = max(2, *(row.speedup for row in rows)) * 1.2

    figure = Figure(figsize=(8, 1.5 + 0.19 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(low, 1, color="#fbe9e7")
    axes.axvline(1, color="black", linewidth=1)
    for mode, colour in [(FORWARD, "#0072b2"), (BOTH, "#d55e00")]:
        for threads in sorted({row.threads for row in rows}):
            dots = [row for row in rows if (row.mode, row.threads) == (mode, threads)]
            axes.scatter(
                [row.speedup for row in dots],
                [names.index(row.name) for row in dots],
                s=22,
                edgecolors=colour,
                facecolors=colour if threads == 1 else "none",
                label=f"{mode}, {'one thread' if threads == 1 else 'all threads'}",
                zorder=3,
            )
    ticks = [2.0**power for power in range(-8, 9) if low <= 2.0**power <= high]
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.set_xticks(ticks, [f"{tick:.2g}×" for tick in ticks])
    axes.set_yticks(range(len(names)), names, fontsize=8)
    axes.set(xlim=(low, high), ylim=(-1, len(names)))
    axes.set_xlabel("Speed against the fastest peer; opgen loses in the shaded part")
    axes.grid(color="#dddddd", linewidth=0.5)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "opgen"}):
        figure.savefig(path, metadata={"Date": None})
