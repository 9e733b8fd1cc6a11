"""The paper's tables, and those behind the claims, from our runs."""

from collections.abc import Mapping, Sequence

from fedqv.reporting.compare.statistics import Summary, summarize
from fedqv.reporting.render.published_table import figure_summary, measured_text
from fedqv.reporting.render.tables import Cell, Table
from paper_figures.scripts.guarded import figures
from paper_figures.scripts.measured import NOT_RUN, PROTOCOL_NAMES, TABLE_1, Runs, experiment
from paper_figures.scripts.published import table_runs
from reproduce.results import protocols_of
from reproduce.run import NAMES

TARGETED = ("Backdoor", "Scaling", "Neurotoxin")
MEASURES = {"acc": "Accuracy", "asr": "ASR, with trigger", "asr_untriggered": "ASR, no trigger"}
HEADINGS = {"data": "Data", "attack": "Attack", "malicious": "Attackers", "alpha": "α"}


def methods_table(sources: Mapping[str, Runs], keys: Sequence[str], caption: str) -> Table:
    """A column for each rule, with the row's best in bold. The paper's own line leads where it has one."""
    first = next(iter(sources.values()))
    methods = first.values("method")
    lines = []
    for place, row in first.split(*keys).items():
        names = [f"{value:.0%}" if key == "malicious" else str(value) for key, value in zip(keys, place, strict=True)]
        for metric in MEASURES if row.values("attack")[0] in TARGETED else ["acc"]:
            figures = {"Published": [_published(row.where(method=method), metric) for method in methods]}
            for source, runs in sources.items():
                cells = runs.where(**dict(zip(keys, place, strict=True)))
                figures[source] = [cells.where(method=method).summary(metric) for method in methods]
            for source, summaries in figures.items():
                if source != "Published" or any(summary.seeds for summary in summaries):
                    lines.append([*names, MEASURES[metric], source, *_with_the_best(summaries, metric)])
    seeds = "; ".join(f"{source}: {runs.seed_list}" for source, runs in sources.items())
    note = f"Percent in the last round, mean ± standard error. Seeds of {seeds}."
    if any(runs.seeds.startswith("1–") for runs in sources.values()):
        note += " One of ours without ± has one seed."
    return Table(
        [*(HEADINGS[key] for key in keys), "Measure", "Source", *methods], lines, caption, [note], len(keys) + 2
    )


def _published(cell: Runs, metric: str) -> Summary:
    figure = cell.published(metric)
    return figure_summary(figure) if figure else summarize([])


def _with_the_best(summaries: Sequence[Summary], metric: str) -> list[Cell]:
    means = {round(summary.mean, 2) for summary in summaries if summary.seeds}
    best = (max if metric == "acc" else min)(means) if len(means) > 1 else None
    return [Cell(each.text(), round(each.mean, 2) == best) if each.seeds else Cell(NOT_RUN) for each in summaries]


def paper_tables() -> dict[str, Table]:
    layouts = {
        "table1": (1, ["data", "attack"], "Table 1: FedAvg and FedQV with 30% attackers."),
        "table2_defences": (2, ["attack", "malicious"], "Table 2: defences on Fashion-MNIST."),
        "table4_non_iid": (4, ["alpha"], "Table 4: Backdoor on Fashion-MNIST, by the partition's α."),
        "table5_multi_krum": (5, ["data", "attack"], "Table 5: Multi-Krum with 30% attackers."),
        "table6_trimmed_mean": (6, ["attack", "malicious"], "Table 6: the trimmed mean on Fashion-MNIST."),
    }
    tables = {}
    for name, (number, keys, caption) in layouts.items():
        sources = {PROTOCOL_NAMES[protocol]: runs for protocol, runs in table_runs(number).items()}
        tables[name] = methods_table(sources, keys, caption)
    caption = "Table 1's Krum and Trim rows: the authors' first rule under their later attacks."
    first_code = methods_table({"Measured": experiment("table1_first_code")}, ["data", "attack"], caption)
    return tables | {"table1_first_code": first_code}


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
    header = [*(HEADINGS.get(key, "Rule") for key in keys), "Seeds", "Accuracy, last 10 rounds"]
    header += ["Attackers' weight, %"] * attacked + ["Empty rounds, %", "Honest parties with no budget left"]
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


def cifar10() -> Table:
    """A last round of one seed says little, so this is the mean of the last ten, but for `Scaling`."""
    clean = experiment("figure2a_convergence").where(data="CIFAR-10")
    lines = []
    for (attack,), row in Runs(clean.entries + experiment("table1_cifar10").entries).split("attack").items():
        if row.measured:
            plain, voted = (row.where(method=method) for method in ("FedAvg", "FedQV"))
            scores = (figures(runs, last=row.judged_rounds) for runs in (plain, voted))
            shares = ((plain, "attacker_weight"), (voted, "attacker_weight"), (voted, "empty"))
            lines.append([attack, *scores, *(over_the_run(runs, metric, 100) for runs, metric in shares)])
    header = ["Attack", "FedAvg", "FedQV", "Attackers' weight in FedAvg, %", "In FedQV, %", "FedQV's empty rounds, %"]
    return Table(header, lines)


def rectification() -> Table:
    """The parts of the authors' Multi-Krum + FedQV, one at a time."""
    cells = experiment("released_rectification").on_shared_seeds().split("data", "method")
    lines = [
        [
            *place,
            cell.seeds,
            *(cell.text(metric, 10) for metric in MEASURES),
            over_the_run(cell, "attacker_weight", 100),
        ]
        for place, cell in cells.items()
    ]
    return Table(["Data", "Rule", "Seeds", *MEASURES.values(), "Attackers' weight, %"], lines, name_columns=2)


def server_scores() -> Table:
    """The last round's accuracy of FedQV under the authors' model poisoning, by the version of their vote."""
    august = experiment("released_scores")
    june, last = (experiment(*TABLE_1[:3], protocol=each).where(method="FedQV") for each in ("first_vote", "released"))
    versions = {
        "June 2022: server, θ = 0": june,
        "August 2022: server, θ = 0.2": august,
        "2024: parties, θ = 0.2": last,
    }
    lines = []
    for (data, attack), cell in august.split("data", "attack").items():
        found = [runs.where(data=data, attack=attack).findings[0] for runs in versions.values()]
        ours = [measured_text(finding) if finding.seeds else NOT_RUN for finding in found]
        lines.append([data, attack, _published(cell, "acc").text(), *ours])
    seeds = "; ".join(f"{name.partition(':')[0]}: {runs.seed_list}" for name, runs in versions.items())
    return Table(["Data", "Attack", "Published", *versions], lines, notes=[f"Seeds of {seeds}."], name_columns=2)


def coverage() -> Table:
    lines = [
        [
            name,
            title if protocols_of(name) != ["text"] else "",
            runs.seed_list,
            f"{len(runs.measured)} of {len(runs.entries)}",
        ]
        for name in NAMES
        for protocol, title in PROTOCOL_NAMES.items()
        if (runs := experiment(name, protocol=protocol)).entries
    ]
    return Table(["Experiment", "Protocol", "Seeds", "Runs measured"], lines, name_columns=3)
