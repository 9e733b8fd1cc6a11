"""The table of published figures beside measured ones, and the sentences that sum it up."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from fedqv.config.published.figures import Figure
from fedqv.reporting.compare.published import STEADY_OVER, Finding
from fedqv.reporting.compare.statistics import Summary
from fedqv.reporting.compare.verdicts import AGREES, DIFFERING, INCONCLUSIVE, NO_VERDICT, NOT_RUN, WIDE
from fedqv.reporting.render.tables import Table

UNSTEADY = "~"
_UNNAMED = "measured"


def published_table(findings: Sequence[Finding]) -> Table:
    """A row for each figure of one file, and two columns for each protocol."""
    rows: dict[Figure, dict[str, Finding]] = {}
    for finding in findings:
        rows.setdefault(finding.figure, {})[finding.protocol] = finding
    places = {figure: dict(figure.place) | {"metric": figure.metric, "over": _statistic(figure)} for figure in rows}
    values = {key: {each.get(key, "") for each in places.values()} for place in places.values() for key in place}
    varying = [key for key in values if len(values[key]) > 1] or ["metric"]
    protocols = by_protocol(findings)
    lines = [
        [*(places[figure].get(key, "") for key in varying), figure_summary(figure).text()]
        + [text for name, own in protocols.items() for text in _cells(row.get(name), _usual_seeds(own))]
        for figure, row in rows.items()
    ]
    header = [*varying, "published", *(word for name in protocols for word in (name or _UNNAMED, "verdict"))]
    shared = [
        text if key in ("metric", "over") else f"{key}={text}"
        for key in values
        for text in values[key]
        if key not in varying
    ]
    caption = f"Beside the figures of {findings[0].counterpart.table}, in percent" + f" ({', '.join(shared)})" * bool(
        shared
    )
    return Table(header, lines, caption, _notes(findings), name_columns=len(varying), together=2)


def concluded_table(findings: Sequence[Finding]) -> Table:
    """`published_table`, with the conclusion as its last notes."""
    table = published_table(findings)
    return replace(table, notes=[*table.notes, *conclusion(findings)])


def conclusion(findings: Sequence[Finding]) -> list[str]:
    """A sentence on how many figures agree, and the file's own note if it has one."""
    judged = [finding for finding in findings if finding.verdict not in (NO_VERDICT, NOT_RUN)]
    tallies = [f"{f'under {name}, ' if name else ''}{_tally(own)}" for name, own in by_protocol(judged).items()]
    sentence = "; ".join(tallies) or "no figure has a verdict"
    return [
        f"{sentence[0].upper()}{sentence[1:]}.",
        *dict.fromkeys(filter(None, (f.counterpart.note for f in findings))),
    ]


def by_protocol(findings: Sequence[Finding]) -> dict[str, list[Finding]]:
    """In the order of the protocols' names."""
    names = sorted({finding.protocol for finding in findings})
    return {name: [finding for finding in findings if finding.protocol == name] for name in names}


def figure_summary(figure: Figure) -> Summary:
    """A published figure in the form of a measured one."""
    return Summary(figure.value, math.nan if figure.standard_error is None else figure.standard_error, seeds=1)


def measured_text(finding: Finding) -> str:
    """The measured figure, marked if it is unsteady."""
    return finding.ours.text() + f" {UNSTEADY}" * finding.unsteady


def seeds_text(seeds: Iterable[int]) -> str:
    """The seeds in words.

    >>> seeds_text([1]), seeds_text([2, 0, 1]), seeds_text([0, 4])
    ('seed 1', 'seeds 0 to 2', 'seeds 0, 4')
    """
    listed = sorted(set(seeds))
    if len(listed) > 2 and listed[-1] - listed[0] == len(listed) - 1:
        return f"seeds {listed[0]} to {listed[-1]}"
    return f"seed{'s' * (len(listed) > 1)} {', '.join(map(str, listed))}" if listed else "no seed"


def _tally(judged: Sequence[Finding]) -> str:
    counts = Counter(finding.verdict for finding in judged)
    differing = sum(counts[each] for each in DIFFERING)
    figures = f"{counts[AGREES]} of {len(judged)} figure{'s' * (len(judged) > 1)} agree{'s' * (counts[AGREES] == 1)}"
    return f"{figures} with the paper ({counts[INCONCLUSIVE]} inconclusive, {differing} different)"


def _statistic(figure: Figure) -> str:
    if figure.last is None:
        return "best round"
    return "last round" if figure.last == 1 else f"last {figure.last} evaluations"


def _usual_seeds(findings: Sequence[Finding]) -> tuple[int, ...]:
    counts = Counter(finding.seeds for finding in findings if finding.seeds)
    return max(counts, key=lambda seeds: (counts[seeds], len(seeds)), default=())


def _cells(finding: Finding | None, usual: tuple[int, ...]) -> list[str]:
    if finding is None or not finding.seeds:
        return ["–", NOT_RUN]
    case = f" ({finding.counterpart.case})" * bool(finding.counterpart.case)
    return [
        measured_text(finding) + f" ({seeds_text(finding.seeds)})" * (finding.seeds != usual) + case,
        finding.verdict,
    ]


def _notes(findings: Sequence[Finding]) -> list[str]:
    seeds = {name or _UNNAMED: seeds_text(_usual_seeds(own)) for name, own in by_protocol(findings).items()}
    by_column = " and ".join(f"{text} for {name}" for name, text in seeds.items())
    notes = [
        f"Mean ± standard error, with {by_column if len(set(seeds.values())) > 1 else next(iter(seeds.values()))}."
    ]
    if any(finding.unsteady for finding in findings):
        notes.append(f"{UNSTEADY} The last round is over {WIDE:g} points from the mean of the last {STEADY_OVER}.")
    objections = dict.fromkeys(finding.objection for finding in findings if finding.verdict == NO_VERDICT)
    return notes + [f"No verdict where {objection.rstrip('.')}." for objection in objections]
