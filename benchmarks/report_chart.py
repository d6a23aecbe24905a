"""The chart of docs/performance.md: each work's ratio to the faster peer."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from peers import Results

# There is no background, so these have to show on white and on black.
INK = "#767d86"
MARKS = [("#2f81f7", "o"), ("#d9730d", "D")]


def draw(runs: Sequence[Results], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    inked = ["text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"]
    style = {"svg.fonttype": "none", "svg.hashsalt": "opwright", "font.size": 10}
    with matplotlib.rc_context({**style, **dict.fromkeys(inked, INK)}):
        works = [row.work.replace("`", "'") for row in runs[0].rows]
        figure = Figure(figsize=(7.5, 1 + 0.24 * len(works)), layout="constrained")
        axes = figure.subplots()
        for run, (colour, marker) in zip(runs, MARKS, strict=True):
            label = f"{run.threads} thread{'s' * (run.threads > 1)}"
            ratios = [row.ratio for row in run.rows]
            axes.plot(ratios, range(len(works)), marker, color=colour, markersize=5, label=label)
        axes.axvline(1, color=INK, linewidth=1)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xlabel("Times as fast as the faster of torch and Paddle")
        axes.set_yticks(range(len(works)), works)
        axes.set_ylim(len(works) - 0.5, -0.5)
        axes.grid(color=INK, alpha=0.2)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        figure.legend(loc="outside upper right", ncols=len(runs), frameon=False)
        figure.savefig(path, transparent=True, metadata={"Date": None})
