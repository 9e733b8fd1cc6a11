"""Each of the paper's 236 table figures beside ours under both protocols, with a verdict for each."""

import math
from functools import cache

import pandas as pd

from fedqv.reporting.statistics import Summary
from fedqv.reporting.tables import Table
from paper_figures.scripts.measured import DATA_NAMES, NOT_RUN, PROTOCOL_NAMES, TABLE_1, Runs, experiment
from reproduce.results import HERE

SLACK, STANDARD_ERRORS, WIDE = 2.0, 2, 10.0
AGREES, INCONCLUSIVE, ONE_SEED, NO_VERDICT = "agrees", "inconclusive", "differs in one seed", "no verdict"
VERDICTS = (AGREES, INCONCLUSIVE, ONE_SEED, "higher", "lower", NO_VERDICT, NOT_RUN)
UNSTEADY = "~"

EXPERIMENTS = {
    1: TABLE_1,
    2: ("table2_defences",),
    4: ("table4_non_iid",),
    5: ("table5_multi_krum",),
    6: ("table6_trimmed_mean",),
}
# The authors' code never stamps a test image, so their tables hold what fedqv calls asr_untriggered.
COMPARED = {"acc": "acc", "asr": "asr_untriggered"}
PLACE = ["data", "attack", "method", "malicious", "alpha"]


def verdict(published: float, published_error: float, ours: Summary) -> str:
    """Agreement is a gap of at most 2 points plus two standard errors of the difference, if that is at most 10."""
    if not ours.seeds:
        return NOT_RUN
    errors = [error for error in (published_error, ours.standard_error) if not math.isnan(error)]
    gap, tolerance = ours.mean - published, SLACK + STANDARD_ERRORS * math.hypot(*errors)
    if abs(gap) <= tolerance:
        return AGREES if tolerance <= WIDE else INCONCLUSIVE
    return ONE_SEED if ours.seeds == 1 else "higher" if gap > 0 else "lower"


def is_impossible_without_trigger(accuracy: float, success: float) -> bool:
    """An unstamped image that gets the target is an error, and about nine in ten lie outside the target class."""
    return accuracy + 0.9 * success > 100.5


def _ours_for(theirs: str, ours: list[str]) -> str:
    def spelling(name: str) -> str:
        return "".join(filter(str.isalpha, name.lower())).removesuffix("attack")

    [match] = [name for name in ours if spelling(name) == spelling(theirs)]
    return match


@cache
def published() -> pd.DataFrame:
    """published.csv in fedqv's names. `judged` is false for a rate that must have been measured in another way."""
    rows = []
    for row in pd.read_csv(HERE / "published.csv").to_dict("records"):
        grid = experiment(*EXPERIMENTS[row["table"]])
        attack, method = (
            _ours_for(row["attack"], grid.values("attack")),
            _ours_for(row["aggregator"], grid.values("method")),
        )
        rows.append(
            row | {"data": DATA_NAMES[row["dataset"]], "attack": attack, "method": method, "alpha": row["non_iid"]}
        )
    table = pd.DataFrame(rows)
    accuracy = (
        table["percent"]
        .where(table["metric"] == "acc")
        .groupby([table[key] for key in ("table", *PLACE)])
        .transform("max")
    )
    return table.assign(
        judged=~((table["metric"] == "asr") & is_impossible_without_trigger(accuracy, table["percent"]))
    )


@cache
def comparison(protocol: str = "text") -> pd.DataFrame:
    """The published figures, with the runs that measure each under one protocol, and the verdict."""
    rows = []
    for row in published().to_dict("records"):
        runs = experiment(*EXPERIMENTS[row["table"]], protocol=protocol).where(**{key: row[key] for key in PLACE})
        if not runs.entries:
            raise LookupError(f"no config in reproduce/ has the cell {row}")
        found = verdict(row["percent"], row["standard_error"], runs.summary(COMPARED[row["metric"]]))
        rows.append(row | {"runs": runs, "verdict": found if row["judged"] or found == NOT_RUN else NO_VERDICT})
    return pd.DataFrame(rows)


def marked(runs: Runs, metric: str) -> str:
    """The last round's figure, marked if it is far from the mean of the last ten."""
    return runs.text(metric) + f" {UNSTEADY}" * (abs(runs.mean(metric) - runs.mean(metric, 10)) > WIDE)


def beside_published(number: int) -> Table:
    sides = [comparison(protocol).query(f"table == {number}").to_dict("records") for protocol in PROTOCOL_NAMES]
    names = {"data": "Data", "attack": "Attack", "malicious": "Attackers", "alpha": "α", "method": "Rule"}
    varying = [key for key in names if len({row[key] for row in sides[0]}) > 1]
    lines = []
    for row, *_ in (pairs := list(zip(*sides, strict=True))):
        place = [f"{row[key]:.0%}" if key == "malicious" else str(row[key]) for key in varying]
        lines.append([*place, row["metric"].upper(), Summary(row["percent"], row["standard_error"], 3).text()])
    for line, pair in zip(lines, pairs, strict=True):
        for row in pair:
            triggered = f" ({row['runs'].mean('asr'):.1f})" * (row["metric"] == "asr")
            line += [
                marked(row["runs"], COMPARED[row["metric"]]) + triggered if row["runs"].measured else "",
                row["verdict"],
            ]
    header = ["Measure", "Published", *(word for name in PROTOCOL_NAMES.values() for word in (name, "Verdict"))]
    return Table([*(names[key] for key in varying), *header], lines, name_columns=len(varying) + 1)


def verdict_counts() -> Table:
    lines = [
        [name, *(str((comparison(protocol)["verdict"] == each).sum()) for each in VERDICTS)]
        for protocol, name in PROTOCOL_NAMES.items()
    ]
    return Table([f"{len(published())} figures", *(each.capitalize() for each in VERDICTS)], lines)


def agreement_by_attack() -> Table:
    """Of the figures outside CIFAR-10 that get a verdict, how many agree."""
    agreeing = {name: comparison(protocol)["verdict"] == AGREES for protocol, name in PROTOCOL_NAMES.items()}
    counts = pd.DataFrame({"Figures": True, **agreeing, "Under either": pd.DataFrame(agreeing).any(axis=1)})
    counted = counts[published()["judged"] & (published()["data"] != "CIFAR-10")]
    sums = counted.groupby(published()["attack"].str.replace("-", ""), sort=False).sum()
    sums.loc["All"] = sums.sum()
    return Table(["Attack", *sums.columns], [[str(name), *map(str, row)] for name, row in sums.iterrows()])
