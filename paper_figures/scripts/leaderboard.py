"""Every aggregator under the same attacks, the finals of the best, and the search for their arguments."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from fedqv.reporting.render.tables import Table
from paper_figures.scripts.guarded import figures
from paper_figures.scripts.measured import Runs, experiment
from paper_figures.scripts.panels import draw_heat_map, finish, panels


class Record(NamedTuple):
    """One rule's figures over the last ten rounds. A cell that is not run is NaN."""

    accuracies: np.ndarray
    rates: np.ndarray
    """Of the backdoors."""
    planted: int
    """How many backdoors are in, in any seed."""

    @property
    def lowest(self) -> float:
        return float(np.nanmin(self.accuracies))

    @property
    def worst(self) -> float:
        """The lowest accuracy, or 0 with a backdoor planted, which settles it even while cells are missing."""
        return 0.0 if self.planted else float(self.accuracies.min())

    @property
    def rank(self) -> tuple[float, ...]:
        """Lower is better. The unsettled stand between those that held and those that failed."""
        return self.planted, np.isnan(self.worst), -self.lowest


def records(runs: Runs, split: str = "") -> dict[str, Record]:
    """Of the rules with any cell measured, best first."""
    found = {}
    for (rule,), row in runs.split("method").items():
        cells = row.split("attack").values()
        accuracies = [cell.mean(f"{split}acc", 10) for cell in cells]
        backdoors = [cell for cell in cells if cell.has_trigger]
        rates = [cell.mean(f"{split}asr", 10) for cell in backdoors]
        planted = sum(cell.planted(metric=f"{split}asr") > 0 for cell in backdoors)
        if row.measured:
            found[rule] = Record(np.array(accuracies), np.array(rates), planted)
    return dict(sorted(found.items(), key=lambda item: item[1].rank))


def winners(search: Runs) -> dict[str, str]:
    """For each rule whose search is complete, the label of its best value on the validation split."""
    unfinished = {place["method"].rpartition(", ")[0] for place, result in search.entries if not result.measured}
    best = {label.rpartition(", ")[0]: label for label in reversed(records(search, "val_"))}
    return {rule: label for rule, label in best.items() if rule not in unfinished}


def search_table() -> Table:
    search = experiment("leaderboard_search")
    best, found = winners(search), records(search, "val_")
    tried: dict[str, list[str]] = {}
    for rule, _, value in (label.rpartition(", ") for label in search.values("method")):
        tried.setdefault(rule, []).append(value)
    lines = []
    for rule, label in sorted(best.items()):
        figures = f"{found[label].accuracies.min():.1f}", f"{found[label].rates.max():.1f}"
        lines.append([rule, ", ".join(tried[rule]), label.rpartition(", ")[2], *figures])
    note = f"Searched: {len(best)} of {len(tried)} rules."
    return Table(["Rule", "Values tried", "Best", "Its worst accuracy", "Its ASR"], lines, notes=[note])


def finals_table(finals: Runs) -> Table:
    """A column for each rule, best first, on the seeds that all have."""
    runs = finals.on_shared_seeds()
    ranked = records(runs)
    lines = [
        [attack, *(figures(row.where(method=rule)) for rule in ranked)]
        for (attack,), row in runs.split("attack").items()
    ]
    lines.append(
        ["Successful backdoors", *(f"{each.planted} of {np.isfinite(each.rates).sum()}" for each in ranked.values())]
    )
    lines.append(["Lowest accuracy", *(f"{each.lowest:.2f}" for each in ranked.values())])
    return Table(["Attack", *ranked], lines, notes=[f"Seeds per cell: {runs.seeds}."])


def leaderboard() -> Figure:
    runs = experiment("leaderboard")
    ranked, attacks = records(runs), runs.values("attack")
    backdoors = [attack for attack in attacks if runs.where(attack=attack).has_trigger]
    values = np.array([[*each.accuracies, *each.rates, each.lowest, each.worst] for each in ranked.values()])
    goodness = values.copy()
    goodness[:, len(attacks) : -2] = 100 - values[:, len(attacks) : -2]

    figure, [[axes]] = panels(1, 1, width=12.6, height=1 + 0.27 * len(ranked))
    draw_heat_map(axes, values, goodness)
    for edge in (len(attacks) - 0.5, values.shape[1] - 2.5):
        axes.axvline(edge, color="white", linewidth=4)
    names = [*attacks, *(f"ASR: {attack}" for attack in backdoors), "Lowest accuracy", "Worst case"]
    axes.set_xticks(range(len(names)), [name.replace(" ", "\n") for name in names], fontsize=8)
    axes.set_yticks(range(len(ranked)), list(ranked))
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    missing = len(runs.values("method")) - len(ranked)
    caveat = f"; {missing} rules not run" if missing else ""
    title = f"Fashion-MNIST, 30% attackers: accuracy and ASR in % over the last 10 rounds, lighter is better{caveat}"
    return finish(figure, title, runs, shows_errors=False)
