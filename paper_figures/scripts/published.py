"""Each of the paper's 236 table figures beside ours, with a verdict."""

import math
from functools import cache

import pandas as pd

from fedqv.reporting.statistics import Summary
from fedqv.reporting.tables import Table
from paper_figures.scripts.measured import DATA_NAMES, NOT_RUN, TABLE_1, Runs, experiment
from reproduce.results import HERE

SLACK, STANDARD_ERRORS, WIDE = 2.0, 2, 10.0
VERDICTS = ("agrees", "agrees loosely", "ours is higher", "ours is lower", NOT_RUN)

EXPERIMENTS = {
    1: TABLE_1,
    2: ("table2_defences",),
    4: ("table4_non_iid",),
    5: ("table5_multi_krum",),
    6: ("table6_trimmed_mean",),
}
# The authors' code never stamps a test image, so their tables hold what fedqv calls asr_untriggered.
COMPARED = {"acc": "acc", "asr": "asr_untriggered"}


def verdict(published: float, published_error: float, ours: Summary) -> str:
    """Agreement is a gap of at most 2 points plus two standard errors of the difference; loose, if that exceeds 10."""
    if not ours.seeds:
        return NOT_RUN
    errors = [error for error in (published_error, ours.standard_error) if not math.isnan(error)]
    tolerance = SLACK + STANDARD_ERRORS * math.hypot(*errors)
    if abs(ours.mean - published) <= tolerance:
        return "agrees" if tolerance <= WIDE else "agrees loosely"
    return "ours is higher" if ours.mean > published else "ours is lower"


def _ours_for(theirs: str, ours: list[str]) -> str:
    def spelling(name: str) -> str:
        return "".join(filter(str.isalpha, name.lower())).removesuffix("attack")

    [match] = [name for name in ours if spelling(name) == spelling(theirs)]
    return match


@cache
def comparison() -> pd.DataFrame:
    """published.csv in fedqv's names, with the runs that measure each row, and the verdict."""
    rows = []
    for row in pd.read_csv(HERE / "published.csv").to_dict("records"):
        grid = experiment(*EXPERIMENTS[row["table"]])
        place = {
            "data": DATA_NAMES[row["dataset"]],
            "attack": _ours_for(row["attack"], grid.values("attack")),
            "method": _ours_for(row["aggregator"], grid.values("method")),
            "malicious": row["malicious"],
            "alpha": row["non_iid"],
        }
        runs = grid.where(**place)
        if not runs.entries:
            raise LookupError(f"no config in reproduce/ has the cell {place}")
        judged = verdict(row["percent"], row["standard_error"], runs.summary(COMPARED[row["metric"]]))
        rows.append(row | place | {"runs": runs, "verdict": judged})
    return pd.DataFrame(rows)


def beside_published(number: int) -> Table:
    rows = comparison().query("table == @number")
    names = {"data": "Data", "attack": "Attack", "malicious": "Attackers", "alpha": "α", "method": "Rule"}
    varying = [key for key in names if rows[key].nunique() > 1]
    lines = []
    for row in rows.to_dict("records"):
        runs: Runs = row["runs"]
        place = [f"{row[key]:.0%}" if key == "malicious" else str(row[key]) for key in varying]
        theirs = Summary(row["percent"], row["standard_error"], 3).text()
        column = COMPARED[row["metric"]]
        extras = [runs.text(column, 10), runs.text("asr") if row["metric"] == "asr" else ""]
        figures = [runs.text(column), runs.seeds, *extras] if runs.measured else [""] * 4
        lines.append([*place, row["metric"].upper(), row["verdict"], theirs, *figures])
    header = ["Measure", "Verdict", "Paper", "Ours", "Seeds", "Ours, last 10", "With trigger"]
    return Table([*(names[key] for key in varying), *header], lines, name_columns=len(varying) + 2)


def verdict_counts() -> Table:
    groups = {f"Table {number}": rows for number, rows in comparison().groupby("table")} | {"All": comparison()}
    lines = [
        [name, str(len(rows)), *(str((rows["verdict"] == each).sum()) for each in VERDICTS)]
        for name, rows in groups.items()
    ]
    return Table(["", "Figures", *(each.capitalize() for each in VERDICTS)], lines)
