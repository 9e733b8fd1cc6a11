"""Figures 1 and 5, and Table 1 beside the paper's."""

import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from fedqv._internal.plots.style import BLACK, GREY, VERMILION, method_style
from fedqv.reporting.render.published_table import seeds_text
from paper_figures.scripts.measured import NOT_RUN, PROTOCOL_NAMES, TABLE_1, Runs, experiment
from paper_figures.scripts.panels import AXIS_NAMES, PERCENT, draw_heat_map, finish, mark_not_run, panels

IN_THE_PICTURE = {"first_vote": ("o", 4), "text": ("x", 5)}
CORNERS = np.array([[0, 0], [1, 0], [0.5, math.sqrt(3) / 2]])
MARKED = {"FedAvg (1, 1, 2)": ((1, 1, 2), "s"), "QV (1, 1, √2)": ((1, 1, 2**0.5), "D"), "(1, 1, 0)": ((1, 1, 0), "^")}


def _point(weights: tuple[float, ...]) -> np.ndarray:
    return np.array(weights) / sum(weights) @ CORNERS


def figure1_triangle() -> Figure:
    runs = experiment("figure1_triangle")
    cells = {weights: cell for (weights,), cell in runs.split("weights").items() if cell.measured}
    figure, grid = panels(1, 2, width=4.4, height=3.5)
    for axes, metric in zip(grid[0], ["acc", "asr"], strict=True):
        if len(cells) < len(runs.values("weights")):
            mark_not_run(axes)
            continue
        x, y = np.array([_point(weights) for weights in cells]).T
        values = [cell.mean(metric) for cell in cells.values()]
        surface = axes.tripcolor(x, y, values, shading="gouraud", cmap="viridis", vmin=0, vmax=100, rasterized=True)
        figure.colorbar(surface, ax=axes, label=AXIS_NAMES[metric], shrink=0.8)
        axes.plot(x, y, ".", color=BLACK, markersize=3)
        box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
        for *point, value in zip(x, y, values, strict=True):
            axes.annotate(f"{value:.1f}", point, (7, -2), textcoords="offset points", fontsize=7, bbox=box)
        for label, (weights, marker) in MARKED.items():
            axes.plot(*_point(weights), marker, color="white", markeredgecolor=BLACK, markersize=6, label=label)
        for corner, name, lift in zip(CORNERS, ["Party 0", "Party 1", "Attacker"], [-0.08, -0.08, 0.04], strict=True):
            axes.text(corner[0], corner[1] + lift, name, ha="center")
        axes.set(aspect="equal", xlim=(-0.1, 1.12), ylim=(-0.1, 0.97))
        axes.set_axis_off()
    title = "Figure 1: fixed weights on MNIST after 10 rounds, interpolated between the dots"
    return finish(figure, title, runs, shows_errors=False)


def figure5_hyperparameters() -> Figure:
    runs = experiment("figure5_hyperparameters").on_shared_seeds()
    budgets, thetas = runs.values("budget"), runs.values("theta")
    figure, grid = panels(1, 3, width=3.2, height=2.7)
    for axes, metric in zip(grid[0], ["acc", "asr", "asr_untriggered"], strict=True):
        values = np.array([[runs.where(budget=b, theta=t).mean(metric, 10) for t in thetas] for b in budgets])
        draw_heat_map(axes, values)
        axes.invert_yaxis()
        default = (thetas.index(0.2) - 0.5, budgets.index(30) - 0.5)
        axes.add_patch(Rectangle(default, 1, 1, fill=False, edgecolor=VERMILION, linewidth=2))
        axes.set_xticks(range(len(thetas)), thetas)
        axes.set_yticks(range(len(budgets)), [f"{budget:g}" for budget in budgets])
        axes.set(title=AXIS_NAMES[metric], xlabel="Threshold θ", ylabel="Budget B")
    title = "Figure 5: Backdoor on MNIST, mean of the last 10 rounds; the box is the default"
    return finish(figure, title, runs, shows_errors=False)


def table1_beside_paper() -> Figure:
    table = experiment(*TABLE_1)
    data_sets, attacks = table.values("data"), table.values("attack")
    figure, grid = panels(1, len(data_sets), width=2.7, height=4.4)
    for axes, data in zip(grid[0], data_sets, strict=True):
        columns = {
            each: experiment(*TABLE_1, protocol=each).where(data=data).on_shared_seeds() for each in IN_THE_PICTURE
        }
        # FedAvg's runs alone may be those of another protocol.
        columns = {each: runs for each, runs in columns.items() if runs.where(method="FedQV").measured}
        for method, shift in {"FedAvg": -0.2, "FedQV": 0.2}.items():
            y, color = np.arange(len(attacks)) + shift, method_style(method).color
            theirs = [cell.published("acc") for cell in table.where(data=data, method=method).split("attack").values()]
            published = [each.value if each else math.nan for each in theirs]
            ours = {
                each: [runs.where(method=method, attack=a).mean("acc") for a in attacks]
                for each, runs in columns.items()
            }
            axes.hlines(
                y, np.nanmin([published, *ours.values()], 0), np.nanmax([published, *ours.values()], 0), GREY, lw=0.6
            )
            axes.plot(
                published, y, "o", color=color, markerfacecolor="white", markersize=7.5, label=f"{method}, published"
            )
            for protocol, means in ours.items():
                marker, size = IN_THE_PICTURE[protocol]
                axes.plot(
                    means,
                    y,
                    marker,
                    color=color,
                    markersize=size,
                    label=f"{method}, {PROTOCOL_NAMES[protocol].lower()}",
                )
        axes.set_yticks(range(len(attacks)), attacks if data == data_sets[0] else [])
        seeds = [f"{PROTOCOL_NAMES[each]}: {_seeds(columns.get(each))}" for each in IN_THE_PICTURE]
        axes.set_title("\n".join([data, *seeds]), fontsize=8)
        axes.set(xlabel=AXIS_NAMES["acc"], xlim=PERCENT, ylim=(len(attacks) - 0.5, -0.5))
        axes.grid(False, axis="y")
        for row in range(0, len(attacks), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#F3F3F3", zorder=0)
    return finish(figure, "Table 1: last-round accuracy with 30% attackers, beside the paper's three seeds")


def _seeds(runs: Runs | None) -> str:
    return seeds_text(result.cell.settings.seed for result in runs.measured) if runs else NOT_RUN
