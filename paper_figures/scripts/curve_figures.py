"""Figures 2a to 2d, Figure 4, and the convex problem."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fedqv._internal.plots.style import GREY, method_style
from fedqv._internal.plots.vote_map import draw_vote_map
from fedqv.reporting.render.curves import draw_curve
from paper_figures.scripts.claims import convergence_slope
from paper_figures.scripts.measured import Runs, experiment, studies
from paper_figures.scripts.panels import AXIS_NAMES, PERCENT, draw_methods, finish, mark_not_run, panels


def figure2a_convergence() -> Figure:
    runs = experiment("figure2a_convergence")
    figure, grid = panels(2, 4)
    for column, data in enumerate(runs.values("data")):
        panel = runs.where(data=data)
        title = f"{data} (1 seed)" if panel.seeds == "1" else data
        for row, metric in enumerate(["train_loss", "acc"]):
            draw_methods(grid[row, column], panel, metric, title, full_scale=False)
    return finish(figure, "Figure 2a: no attack", runs)


def _whole_panels(runs: Runs) -> Runs:
    """Without a data set that has only the odd cell which a table shares."""
    by_data = runs.split("data").values()
    whole = [each for each in by_data if all(cell.measured for cell in each.split("method", "malicious").values())]
    return Runs([entry for each in whole for entry in each.entries]).on_shared_seeds()


def figure2b_backdoor() -> Figure:
    runs = _whole_panels(experiment("figure2b_backdoor"))
    shares = runs.values("malicious")
    figure, grid = panels(3, 4)
    for column, data in enumerate(experiment("figure2b_backdoor").values("data")):
        for row, metric in enumerate(["acc", "asr", "asr_untriggered"]):
            axes = grid[row, column]
            axes.set(title=data, xlabel="Attackers (%)", ylabel=AXIS_NAMES[metric])
            if not runs.where(data=data).measured:
                mark_not_run(axes)
                continue
            for method in runs.values("method"):
                cells = [runs.where(data=data, method=method, malicious=share).summary(metric, 10) for share in shares]
                mean, error = np.array([[cell.mean, cell.standard_error] for cell in cells]).T
                line, percents = method_style(method), 100 * np.array(shares)
                axes.errorbar(percents, mean, error, marker="o", markersize=3, label=method, **line._asdict())
            axes.set(ylim=PERCENT, xticks=percents)
    return finish(figure, "Figure 2b: Backdoor, mean of the last 10 rounds", runs)


def _accuracy_grid(name: str, down: str, across: str, title: str) -> Figure:
    runs = experiment(name).on_shared_seeds()
    figure, grid = panels(len(runs.values(down)), len(runs.values(across)))
    for row, first in enumerate(runs.values(down)):
        for column, second in enumerate(runs.values(across)):
            draw_methods(grid[row, column], runs.where(**{down: first, across: second}), "acc", f"{first}, {second}")
    return finish(figure, title, runs)


def figure2c_adaptive_budget() -> Figure:
    return _accuracy_grid("figure2c_adaptive_budget", "attack", "data", "Figure 2c: 50% attackers")


def figure2d_multi_krum() -> Figure:
    return _accuracy_grid("figure2d_multi_krum", "data", "attack", "Figure 2d: 30% attackers")


def figure4_weights() -> Figure:
    runs = experiment("figure4_weights")
    figure, [[weights, curves]] = panels(1, 2, width=4, height=2.8)
    if not runs.measured:
        mark_not_run(weights)
        return figure
    first = runs.measured[0]
    figure.colorbar(draw_vote_map(weights, first.votes), ax=weights, label="Weight", pad=0.08)
    weights.set_title(f"Seed {first.cell.settings.seed}")
    for metric, dashes in {"acc": "-", "asr": "--", "asr_untriggered": ":"}.items():
        draw_curve(curves, runs.curves, metric, AXIS_NAMES[metric], method_style("FedQV")._replace(linestyle=dashes))
    curves.set(xlabel="Round", ylabel="%", ylim=PERCENT)
    return finish(figure, "Figure 4: FedQV on MNIST when seven of ten parties plant a backdoor", runs)


def claim1_convex() -> Figure:
    figure, [[axes]] = panels(1, 1, width=7.5, height=3.6)
    rounds = np.array(studies()["rounds"])
    for (rule, seeds), dashes in zip(studies()["gaps"].items(), ["--", ":", "-", "-."], strict=True):
        curves = [pd.DataFrame({"round": rounds, "gap": gaps}) for gaps in seeds]
        label = f"{rule.replace('as released', 'code of 2024')}: {convergence_slope(rule):+z.2f}".replace("-", "−")
        draw_curve(axes, curves, "gap", label, method_style(rule.partition(" ")[0])._replace(linestyle=dashes))
    axes.plot(rounds, np.mean(studies()["gaps"]["FedAvg"], axis=0)[-1] * rounds[-1] / rounds, ":", c=GREY, label="1/T")
    axes.set(xscale="log", yscale="log", xlabel="Round", ylabel="F(w) − F(w*)")
    return finish(figure, f"A strongly convex problem, with the slopes from round 100 on ({len(seeds)} seeds)")
