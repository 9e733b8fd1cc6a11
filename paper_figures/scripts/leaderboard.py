"""Every aggregator under the same attacks, as a heat map."""

import numpy as np
from matplotlib.figure import Figure

from paper_figures.scripts.measured import experiment
from paper_figures.scripts.panels import draw_heat_map, finish, panels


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
    draw_heat_map(axes, values, goodness)
    for edge in (len(attacks) - 0.5, len(attacks) + 0.5):
        axes.axvline(edge, color="white", linewidth=4)
    axes.set_xticks(range(values.shape[1]), [*attacks, "Worst\naccuracy", "Backdoor\nASR"])
    axes.set_yticks(range(len(rules)), [rules[row] for row in order])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    missing = len(runs.values("method")) - len(rules)
    caveat = f"; {missing} rules not run" if missing else ""
    return finish(figure, f"Fashion-MNIST, 30% attackers: % over the last 10 rounds, lighter is better{caveat}", runs)
