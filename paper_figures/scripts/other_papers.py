"""Three other papers' figures beside ours, and the clean rounds of the modern CIFAR-10 recipe."""

from collections import Counter
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import pandas as pd

from fedqv.reporting.compare.verdicts import AGREES, DIFFERING, INCONCLUSIVE, NOT_RUN
from fedqv.reporting.render.published_table import published_table
from fedqv.reporting.render.tables import Table
from paper_figures.scripts.measured import experiment
from reproduce.results import byzfl_runs, results_of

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
    """Each run of the installed ByzFL, beside ours under the same attack."""
    ours = {
        (each.cell.settings.data.similarity, len(each.cell.settings.attackers), each.cell.coordinates["attack"]): each
        for each in results_of("other_papers/byzfl")
    }
    runs, lines = byzfl_runs(), []
    for place, seeds in groupby(runs, itemgetter("similarity", "f", "attack")):
        published, best = ours[place].cell.published[0].figure.value, ours[place].metrics["acc"].max()
        theirs = ", ".join(f"{max(each['acc']):.1f}" for each in seeds)
        lines.append([f"{place[0]:g}", str(place[1]), place[2], f"{published:.0f}", theirs, f"{best:.1f}"])
    checked, unequal = (sum(each.get(key, 0) for each in runs) for key in ("checked", "unequal"))
    note = f"ByzFL repeated {checked:,} of the trials, and {unequal} of them differed by over 0.1%."
    return Table(["data.similarity", "f", "Attack", "Published", "ByzFL", "fedqv"], lines, notes=[note], name_columns=3)


def byzfl_seeds() -> Table:
    """ByzFL publishes the best point of the seeds' mean curve, which lies below the mean of their best points."""
    published = {
        len(each.cell.settings.attackers): each.cell.published[0].figure.value
        for each in results_of("other_papers/byzfl")
        if each.cell.settings.data.similarity == 0
    }
    lines = []
    for f, seeds in groupby(results_of("other_papers/byzfl_seeds"), lambda each: len(each.cell.settings.attackers)):
        curves = pd.DataFrame([each.metrics["acc"] for each in seeds if each.measured])
        bests = ", ".join(f"{best:.1f}" for best in curves.max(axis=1))
        lines.append([str(f), f"{published[f]:.0f}", f"{curves.mean().max():.1f}", bests])
    return Table(["f", "Published", "Best of the mean curve", "Best of each seed"], lines)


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
