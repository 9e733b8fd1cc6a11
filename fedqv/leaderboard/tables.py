"""The board, a newcomer's place on it, and a new attack's results, as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from fedqv.leaderboard.entry import Entry, Result
from fedqv.leaderboard.ranking import Standing, whole_seeds
from fedqv.leaderboard.track import CLEAN, FINALISTS, STRESS, Track
from fedqv.reporting.compare.statistics import paired_difference, summarize
from fedqv.reporting.render.tables import Cell, Table

_NO_VALUE = "–"
_SHORT_NEEDS = {"a count of attackers": "f", "server data": "data", "single updates": "updates"}
_INTERVALS = "Differences are paired by seed. Brackets hold the 95% interval, which takes two seeds or more."


def board_table(standings: Sequence[Standing], track: Track, newcomer: Entry | None = None) -> Table:
    """One row for each rule."""
    header = ["Rank", "Rule", "Needs", "Worst attack", "Worst", "Mean", CLEAN, STRESS, "FPR", "ms", "Seeds"]
    rows: list[list[Cell | str]] = [
        [
            str(place),
            Cell(standing.entry.name, bold=standing.entry is newcomer),
            ", ".join(_SHORT_NEEDS.get(need, need) for need in standing.entry.needs) or _NO_VALUE,
            standing.worst_attack,
            standing.worst.text(1),
            _number(standing.mean),
            _number(standing.summary(CLEAN).mean),
            _number(standing.summary(STRESS).mean) if place <= FINALISTS and standing.runs(STRESS) else _NO_VALUE,
            _number(standing.false_positive_rate),
            _number(standing.milliseconds, digits=0),
            str(len(standing.seeds)),
        ]
        for place, standing in enumerate(standings, 1)
    ]
    notes = [
        "Needs: updates is reading single updates, f is the count of attackers, and data is 200 clean samples.",
        "Stress draws the attackers by chance, so that some rounds have no honest majority. It is not ranked.",
        "FPR is the percentage of honest updates that get no weight, and ms is the rule's time per round.",
        *(f"The code of {each.entry.name}: {each.entry.source}" for each in standings if each.entry.source),
    ]
    caption = f"{track.title}: {track.measure} in %, ranked by the worst attack"
    return Table(header, rows, caption, notes, name_columns=4)


def attacks_table(standings: Sequence[Standing], track: Track) -> Table:
    """One row for each rule, with a column for each attack."""
    rows = [[each.entry.name, *(_figures(each.runs(attack)) for attack in track.attacks)] for each in standings]
    has_rates = any(run.asr is not None for each in standings for run in each.runs(each.worst_attack))
    caption = f"{track.title}: accuracy{' / ASR' * has_rates} in % under each attack"
    return Table(["Rule", *track.attacks], rows, caption)


def neighbours_table(standings: Sequence[Standing], place: int) -> Table:
    """The rule in this place, counted from 1, less the rules just above and below it."""
    own, track = standings[place - 1], standings[place - 1].track
    header = ["Attack", own.entry.name]
    columns = [["Worst case", CLEAN, *track.attacks]]
    columns.append([own.summary(case).text(1) for case in (own.worst_attack, CLEAN, *track.attacks)])
    for other_place in (each for each in (place - 1, place + 1) if 1 <= each <= len(standings)):
        other = standings[other_place - 1]
        seeds = tuple(sorted({*own.seeds} & {*whole_seeds([other.entry], track)}))
        ours, theirs = replace(own, seeds=seeds), replace(other, seeds=seeds)
        cases = [(ours.worst_attack, theirs.worst_attack), *((case, case) for case in (CLEAN, *track.attacks))]
        header.append(f"less {other.entry.name} (rank {other_place})")
        columns.append([paired_difference(ours.scores(a), theirs.scores(b)).text(1) for a, b in cases])
    caption = f"{track.title}: {track.measure} in %, beside the neighbours"
    return Table(header, list(zip(*columns, strict=True)), caption, [_INTERVALS])


def challenge_table(attack: str, leaders: Mapping[int, Standing], results: Mapping[int, Sequence[Result]]) -> Table:
    """Each leading rule, by its place, under a new attack and under its worst recorded one."""
    rows = []
    for place, standing in leaders.items():
        runs, new = results[place], ["never began", _NO_VALUE, _NO_VALUE]
        if runs:
            new = [_figures(runs), summarize(run.score for run in runs).text(1), standing.beyond_worst(runs).text(1)]
        rows.append([str(place), standing.entry.name, standing.worst_attack, standing.worst.text(1), *new])
    track = next(iter(leaders.values())).track
    has_rates = any(result.asr is not None for each in results.values() for result in each)
    header = ["Rank", "Rule", "Worst attack", "Worst", "Accuracy" + " / ASR" * has_rates, "Score", "Score less worst"]
    caption = f"{track.title}: the leading rules under {attack}. The score is {track.measure} in %"
    return Table(header, rows, caption, [_INTERVALS], name_columns=3)


def _figures(runs: Sequence[Result]) -> str:
    columns = [run.acc for run in runs], [run.asr for run in runs if run.asr is not None]
    return " / ".join(_number(fmean(column)) for column in columns if column)


def _number(value: float | None, digits: int = 1) -> str:
    return _NO_VALUE if value is None else f"{value:.{digits}f}"
