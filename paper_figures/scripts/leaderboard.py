"""Every aggregator under the same attacks, as a heat map."""

import math

import numpy as np
from matplotlib.figure import Figure

from fedqv.plots.style import BLACK, GREY
from paper_figures.scripts.measured import NOT_RUN, experiment
from paper_figures.scripts.panels import finish, panels


def leaderboard() -> Figure:
    """Rules are ranked by their worst accuracy, which only those with every cell measured have."""
    runs = experiment("leaderboard")
    attacks, rules = runs.values("attack"), [rule for rule in runs.values("method") if runs.where(method=rule).measured]
    accuracy = np.array([[runs.where(method=rule, attack=a).mean("acc", 10) for a in attacks] for rule in rules])
    success = np.array([[runs.where(method=rule, attack="Backdoor").mean("asr", 10)] for rule in rules])
    worst = accuracy.min(axis=1, keepdims=True)
    order = np.argsort(-worst[:, 0], kind="stable")

    figure, [[axes]] = panels(1, 1, width=8.5, height=0.8 + 0.3 * len(rules))
    values = np.hstack([accuracy, worst, success])[order]
    goodness = np.hstack([accuracy, worst, 100 - success])[order]
    axes.imshow(goodness, cmap="viridis", vmin=0, vmax=100, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        color = GREY if math.isnan(value) else "white" if goodness[row, column] < 55 else BLACK
        text = NOT_RUN if math.isnan(value) else f"{value:.1f}"
        axes.text(column, row, text, ha="center", va="center", fontsize=8, color=color)
    for edge in (len(attacks) - 0.5, len(attacks) + 0.5):
        axes.axvline(edge, color="white", linewidth=4)
    axes.set_xticks(range(values.shape[1]), [*attacks, "Worst\naccuracy", "Backdoor\nASR"])
    axes.set_yticks(range(len(rules)), [rules[row] for row in order])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.grid(False)
    shown = f"{len(rules)} of {len(runs.values('method'))} rules have results"
    return finish(figure, f"Fashion-MNIST, 30% attackers: % over the last 10 rounds, lighter is better; {shown}", runs)
