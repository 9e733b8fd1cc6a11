"""What the figures share: a grid of panels, a panel of curves, a heat map, one legend."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedqv._internal.plots.style import BLACK, GREY, add_legend
from fedqv.reporting.render.curves import draw_curve
from paper_figures.scripts.measured import NOT_RUN, Runs

AXIS_NAMES = {
    "acc": "Accuracy (%)",
    "asr": "ASR with trigger (%)",
    "asr_untriggered": "ASR without trigger (%)",
    "train_loss": "Training loss",
}
PERCENT = (-3, 103)


def panels(rows: int, columns: int, width: float = 2.5, height: float = 2.1) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width * columns, height * rows + 0.6))
    return figure, figure.subplots(rows, columns, squeeze=False)


def mark_not_run(axes: Axes) -> None:
    axes.text(0.5, 0.5, NOT_RUN, transform=axes.transAxes, ha="center", va="center", color=GREY)
    axes.set(xticks=[], yticks=[])


def draw_methods(axes: Axes, runs: Runs, metric: str, title: str, full_scale: bool = True) -> None:
    """A curve for each rule that has been run."""
    axes.set(title=title, xlabel="Round", ylabel=AXIS_NAMES[metric])
    for method in runs.values("method"):
        if curves := runs.where(method=method).curves:
            draw_curve(axes, curves, metric, method, linewidth=1.1)
    if not runs.measured:
        mark_not_run(axes)
    elif full_scale:
        axes.set_ylim(*PERCENT)


def draw_heat_map(axes: Axes, percents: np.ndarray) -> None:
    axes.imshow(percents, cmap="viridis", vmin=0, vmax=100, aspect="auto")
    for (row, column), value in np.ndenumerate(percents):
        color = GREY if math.isnan(value) else "white" if value < 55 else BLACK
        text = NOT_RUN if math.isnan(value) else f"{value:.1f}"
        axes.text(column, row, text, ha="center", va="center", fontsize=8, color=color)
    axes.grid(False)


def finish(figure: Figure, title: str, runs: Runs | None = None, shows_errors: bool = True) -> Figure:
    """Add the title, with the number of seeds, and one legend for all panels."""
    entries = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        add_legend(
            figure,
            entries,
            loc="outside lower center",
            ncols=len(entries) if len(entries) <= 4 else -(-len(entries) // 3),
        )
    if runs is not None:
        several = f"{runs.seeds} seeds; ± standard error" if shows_errors else f"mean of {runs.seeds} seeds"
        title += " (1 seed)" if runs.seeds == "1" else f" ({several})"
    figure.suptitle(title, fontsize=10)
    return figure
