"""The paper's table figures beside ours. The grouping and the verdicts are those of `fedqv-cli fit`."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from fedqv.reporting.compare.published import Finding
from fedqv.reporting.compare.verdicts import AGREES, DIFFERING, INCONCLUSIVE, NO_VERDICT, NOT_RUN, VERDICTS, is_vague
from fedqv.reporting.render.published_table import published_table, seeds_text
from fedqv.reporting.render.tables import Table
from paper_figures.scripts.measured import PROTOCOL_NAMES, TABLE_1, Runs, experiment
from reproduce.results import protocols_of

EXPERIMENTS = {
    1: TABLE_1,
    2: ("table2_defences",),
    4: ("table4_non_iid",),
    5: ("table5_multi_krum",),
    6: ("table6_trimmed_mean",),
}
WITH_THE_SMALL_CNN = TABLE_1[:3]
AIM = 0.75


def table_runs(number: int) -> dict[str, Runs]:
    """One of the paper's tables, under each protocol that applies to it."""
    names = EXPERIMENTS[number]
    return {
        protocol: experiment(*names, protocol=protocol)
        for protocol in PROTOCOL_NAMES
        if protocol in protocols_of(names[0])
    }


def _table(findings: Iterable[Finding]) -> Table:
    return replace(published_table(sorted(findings, key=lambda finding: finding.figure.line)), caption="")


def beside_published(number: int) -> Table:
    return _table(finding for runs in table_runs(number).values() for finding in runs.findings)


def mnist_headline() -> Table:
    """FedQV's accuracy on MNIST, under the protocols of the config's own axis."""
    columns = (experiment("table1_mnist", protocol=each).where(method="FedQV") for each in ("first_vote", "text"))
    return _table(finding for runs in columns for finding in runs.findings if finding.figure.metric == "acc")


def verdict_counts() -> Table:
    lines = []
    for number in EXPERIMENTS:
        for protocol, runs in table_runs(number).items():
            counts = Counter(finding.verdict for finding in runs.findings)
            names = [str(number), PROTOCOL_NAMES[protocol], runs.seed_list]
            lines.append([*names, str(counts.total()), *(str(counts[each]) for each in VERDICTS)])
    return Table(["Table", "Protocol", "Seeds", "Figures", *map(str.capitalize, VERDICTS)], lines, name_columns=3)


def _judged(protocol: str, seeds: Collection[int]) -> list[Finding]:
    """Table 1's figures outside CIFAR-10 that get a verdict, on those of the seeds that every cell has."""
    runs = experiment(*WITH_THE_SMALL_CNN, protocol=protocol).on_shared_seeds()
    chosen = Runs([entry for entry in runs.entries if entry[1].cell.settings.seed in seeds])
    return [finding for finding in chosen.findings if finding.verdict not in (NO_VERDICT, NOT_RUN)]


def consistent(findings: Sequence[Finding]) -> int:
    """How many agree, or are inconclusive by the paper's own errors. Our own noise does not count in our favour."""
    return sum(
        finding.verdict == AGREES or (finding.verdict == INCONCLUSIVE and is_vague(finding.figure.standard_error))
        for finding in findings
    )


def _seeds(findings: Sequence[Finding]) -> str:
    return seeds_text(seed for finding in findings for seed in finding.seeds)


def table1_agreement() -> Table:
    lines = []
    for protocol, seeds in [*((each, range(3)) for each in PROTOCOL_NAMES), ("first_vote", range(5))]:
        findings = _judged(protocol, seeds)
        counts = Counter(finding.verdict for finding in findings)
        by_theirs = consistent(findings) - counts[AGREES]
        numbers = [counts[AGREES], by_theirs, counts[INCONCLUSIVE] - by_theirs, sum(counts[v] for v in DIFFERING)]
        lines.append([PROTOCOL_NAMES[protocol], _seeds(findings).partition(" ")[2], *map(str, numbers)])
    header = ["Protocol", "Seeds", "Agree", "Inconclusive by the paper's errors", "Inconclusive by ours", "Differ"]
    return Table(header, list(dict.fromkeys(map(tuple, lines))), name_columns=2)


def table1_by_attack() -> Table:
    """Where the first vote leaves figures unexplained."""
    findings = _judged("first_vote", range(5))
    table = experiment(*WITH_THE_SMALL_CNN)

    def count(attack: str, rule: str) -> str:
        own = [each for each in findings if {("attack", attack), ("aggregator", rule)} <= set(each.figure.place)]
        return f"{sum(each.verdict in DIFFERING for each in own)} of {len(own)}"

    lines = [[rule, *(count(attack, rule) for attack in table.values("attack"))] for rule in table.values("method")]
    return Table(["", *table.values("attack")], lines, notes=[f"Figures that differ, with {_seeds(findings)}."])


def table1_aim() -> str:
    findings = _judged("first_vote", range(5))
    share = consistent(findings) / len(findings)
    differing = sum(finding.verdict in DIFFERING for finding in findings)
    return (
        f"Table 1 has {len(findings)} figures outside CIFAR-10 that we can judge. Under the authors' code of 2022, "
        f"with {_seeds(findings)}, {consistent(findings)} of them ({share:.0%}) agree with ours or are inconclusive by "
        f"the paper's own errors. That {'meets' if share >= AIM else 'falls short of'} our aim of three quarters. "
        f"Another {len(findings) - consistent(findings) - differing} are inconclusive because our seeds vary widely, "
        f"and {differing} differ."
    )
