"""Three other papers' figures beside ours, and the clean rounds of the modern CIFAR-10 recipe."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from fedqv.reporting.compare.verdicts import AGREES, DIFFERING, INCONCLUSIVE, NOT_RUN
from fedqv.reporting.render.published_table import published_table
from fedqv.reporting.render.tables import Table
from paper_figures.scripts.measured import experiment
from reproduce.results import Result, byzfl_runs, results_of

PAPERS = {"bucketing": "Bucketing", "byzfl": "ByzFL", "niid_bench": "NIID-Bench"}


def beside_published(paper: str) -> Table:
    return replace(published_table(experiment(f"other_papers/{paper}").findings), caption="")


def agreement() -> Table:
    lines = []
    for paper, name in PAPERS.items():
        counts = Counter(finding.verdict for finding in experiment(f"other_papers/{paper}").findings)
        judged = [counts[AGREES], counts[INCONCLUSIVE], sum(counts[each] for each in DIFFERING)]
        lines.append([name, *map(str, [counts.total(), *judged, counts.total() - sum(judged)])])
    return Table(["Table", "Figures", "Agree", "Inconclusive", "Differ", NOT_RUN.capitalize()], lines)


def bucketing_victims() -> str:
    runs, start = experiment("other_papers/bucketing_victims"), "With the authors' victims (`bucketing_victims.yaml`),"
    result = f"gets {runs.text('acc', last=5)}" if runs.measured else "has not been run"
    return f"{start} the median on sorted data {result}."


def in_byzfl() -> Table:
    """Each cell that was run in the installed ByzFL, or with more seeds in fedqv."""
    runs, first_seed = byzfl_runs(), results_of("other_papers/byzfl")
    published = {_place(each): each.cell.published[0].figure.value for each in first_seed}
    theirs, ours = defaultdict(list), defaultdict(list)
    for run in runs:
        theirs[run["similarity"], run["f"], run["attack"]].append(run["acc"])
    for each in results_of("other_papers/byzfl_seeds"):
        ours[_place(each)].append(each.metrics["acc"])
    for each in first_seed:
        if _place(each) in theirs:
            ours.setdefault(_place(each), [each.metrics["acc"]])
    lines = [
        [f"{place[0]:g}", str(place[1]), place[2], f"{published[place]:.0f}", _best(theirs[place]), _best(ours[place])]
        for place in sorted(ours)
    ]
    checked, unequal = (sum(each.get(key, 0) for each in runs) for key in ("checked", "unequal"))
    note = f"ByzFL repeated {checked:,} of the trials, and {unequal} of them differed by over 0.1%."
    return Table(["data.similarity", "f", "Attack", "Published", "ByzFL", "fedqv"], lines, notes=[note], name_columns=3)


def _place(result: Result) -> tuple[float, int, str]:
    settings = result.cell.settings
    return settings.data.similarity, len(settings.attackers), result.cell.coordinates["attack"]


def _best(seeds: Sequence[Sequence[float]]) -> str:
    """The best point of the seeds' mean curve, which is what ByzFL publishes, and then that of each seed."""
    if not seeds:
        return NOT_RUN
    curves = pd.DataFrame(seeds)
    each = ", ".join(f"{best:.1f}" for best in curves.max(axis=1))
    return f"{curves.mean().max():.1f} ({each})" if len(seeds) > 1 else each


def cifar10_modern() -> str:
    runs = experiment("cifar10_modern")
    if not runs.measured:
        return "Its clean rounds have not been run."
    manifest, [curve] = runs.measured[0].content["manifest"], runs.curves
    return (
        f"After its {len(curve)} clean rounds, the accuracy is {runs.mean('acc'):.1f}% with seed 0. "
        f"The last five evaluations average {runs.mean('acc', last=5):.1f}%; the best is {curve['acc'].max():.1f}%. "
        f"The run took {manifest['total_seconds'] / 3600:.1f} hours on the `{manifest['engine']}` engine."
    )
