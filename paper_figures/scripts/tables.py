"""The paper's tables, and those behind the claims, from our runs."""

from collections.abc import Sequence

from fedqv.reporting.statistics import summarize
from fedqv.reporting.tables import Cell, Table
from paper_figures.scripts.measured import NOT_RUN, TABLE_1, Runs, experiment
from reproduce.run import NAMES

TARGETED = ("Backdoor", "Scaling", "Neurotoxin")
MEASURES = {"acc": "ACC", "asr": "ASR, with trigger", "asr_untriggered": "ASR, no trigger"}
HEADINGS = {"data": "Data", "attack": "Attack", "malicious": "Attackers", "alpha": "α"}


def methods_table(runs: Runs, keys: Sequence[str], caption: str) -> Table:
    """A column for each rule, with the row's best in bold."""
    methods = runs.values("method")
    lines = []
    for place, row in runs.split(*keys).items():
        names = [f"{value:.0%}" if key == "malicious" else str(value) for key, value in zip(keys, place, strict=True)]
        for metric in MEASURES if row.values("attack")[0] in TARGETED else ["acc"]:
            cells = [row.where(method=method) for method in methods]
            means = [round(cell.mean(metric), 2) for cell in cells if cell.measured]
            best = (max if metric == "acc" else min)(means) if len(set(means)) > 1 else None
            figures = [Cell(cell.text(metric), round(cell.mean(metric), 2) == best) for cell in cells]
            lines.append([*names, MEASURES[metric], *figures])
    note = f"Percent in the last round, mean ± standard error. Seeds: {runs.seeds}."
    return Table([*(HEADINGS[key] for key in keys), "Measure", *methods], lines, caption, [note], len(keys) + 1)


def paper_tables() -> dict[str, Table]:
    layouts = {
        "table1": (TABLE_1, ["data", "attack"], "Table 1: FedAvg and FedQV with 30% attackers."),
        "table1_first_code": (None, ["data", "attack"], "Table 1's Krum and Trim rows, as the first code ran them."),
        "table2_defences": (None, ["attack", "malicious"], "Table 2: defences on Fashion-MNIST."),
        "table4_non_iid": (None, ["alpha"], "Table 4: Backdoor on Fashion-MNIST, by the partition's α."),
        "table5_multi_krum": (None, ["data", "attack"], "Table 5: Multi-Krum with 30% attackers."),
        "table6_trimmed_mean": (None, ["attack", "malicious"], "Table 6: the trimmed mean on Fashion-MNIST."),
    }
    return {name: methods_table(experiment(*(of or [name])), *layout) for name, (of, *layout) in layouts.items()}


def over_the_run(runs: Runs, metric: str, scale: float = 1.0) -> str:
    return summarize(scale * curve[metric].mean() for curve in runs.curves).text(1) if runs.measured else NOT_RUN


def vote_table(runs: Runs, keys: Sequence[str]) -> Table:
    """What became of the vote, beside the accuracy."""
    attacked = runs.values("attack") != ["NoAttack"]
    lines = []
    for place, cell in runs.split(*keys).items():
        spent = summarize(result.content["out_of_budget"]["honest"] for result in cell.measured)
        shares = [over_the_run(cell, metric, 100) for metric in ["attacker_weight"] * attacked + ["empty"]]
        lines.append([*place, cell.seeds, cell.text("acc", 10), *shares, spent.text(1)])
    header = [*(HEADINGS.get(key, "Rule") for key in keys), "Seeds", "ACC, last 10"]
    header += ["Attackers' vote, %"] * attacked + ["Empty rounds, %", "Honest parties out of budget"]
    return Table(header, lines, name_columns=len(keys))


def attacker_shares() -> Table:
    """Table 1 again, as the attackers' mean share of the weight."""
    runs = experiment(*TABLE_1[:3])
    columns = runs.split("data", "method")
    lines = [
        [attack, *(over_the_run(cell.where(attack=attack), "attacker_weight", 100) for cell in columns.values())]
        for attack in runs.values("attack")
    ]
    return Table(["Attack", *(", ".join(place) for place in columns)], lines)


def coverage() -> Table:
    lines = []
    for name in NAMES:
        runs = experiment(name)
        lines.append([f"{name}.yaml", str(len(runs.entries)), str(len(runs.measured)), runs.seeds])
    return Table(["Config", "Runs", "Measured", "Seeds in a measured cell"], lines)
