"""Grouping runs under the published figures that they measure, and judging each group."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from fedqv.config.published.figures import PUBLISHED, Counterpart, Figure, read_counterparts
from fedqv.core.errors import StoreError
from fedqv.reporting.collect.records import Record, explain
from fedqv.reporting.compare.statistics import Summary, summarize
from fedqv.reporting.compare.verdicts import NO_VERDICT, WIDE, verdict

STEADY_OVER = 10


class Measurement(NamedTuple):
    """A run, with the figures that it measures."""

    counterparts: Sequence[Counterpart]
    seed: int
    metrics: pd.DataFrame
    """Empty unless the run has finished."""
    settings: Mapping[str, str]
    """Runs that differ in any of these are never averaged."""


@dataclass(frozen=True)
class Finding:
    """One published figure beside one protocol's runs."""

    counterpart: Counterpart
    protocol: str
    ours: Summary
    seeds: tuple[int, ...]
    objection: str
    """Why it gets no verdict, if it gets none."""
    unsteady: bool
    """Whether the figure is a last round that lies far from the mean of the last ten."""

    @property
    def figure(self) -> Figure:
        return self.counterpart.figure

    @property
    def verdict(self) -> str:
        if self.objection and self.ours.seeds:
            return NO_VERDICT
        return verdict(self.figure.value, self.figure.standard_error, self.ours)


_Entry = tuple[Counterpart, Measurement]


def measurements_of(records: Iterable[Record]) -> tuple[list[Measurement], list[str]]:
    """The runs with the figures that their folders keep, and a note on each run whose figures cannot be read."""
    measurements, notes = [], []
    for record in records:
        metrics = record.metrics if record.finished else pd.DataFrame()
        try:
            measurements.append(Measurement(read_counterparts(record.run.path), record.seed, metrics, record.settings))
        except StoreError as error:
            notes.append(f"{record.name} is not compared with the paper: {explain(error, record.run, PUBLISHED)}")
    return measurements, notes


def compare(measurements: Iterable[Measurement]) -> dict[str, list[Finding]]:
    """The findings of each published table, in the order of its file."""
    cells: dict[tuple[str, Figure, str, str], list[_Entry]] = defaultdict(list)
    for run in measurements:
        for each in run.counterparts:
            cells[each.table, each.figure, each.protocol, each.case].append((each, run))
    cases: dict[tuple[str, Figure, str], list[list[_Entry]]] = defaultdict(list)
    for (table, figure, protocol, _), entries in cells.items():
        for difference, alike in _by_settings(entries).items():
            cases[table, figure, ", ".join(filter(None, [protocol, difference]))].append(alike)
    tables: dict[str, list[Finding]] = defaultdict(list)
    for table, figure, protocol in sorted(cases, key=lambda key: (key[0], key[1].line, key[2])):
        tables[table].append(_finding(figure, protocol, cases[table, figure, protocol]))
    return dict(tables)


def _by_settings(entries: list[_Entry]) -> dict[str, list[_Entry]]:
    """The runs with equal settings, named by what sets them apart. Those of the paper's setting need no name."""
    keys = dict.fromkeys(key for _, run in entries for key in run.settings)
    differing = [key for key in keys if len({run.settings.get(key) for _, run in entries}) > 1]
    groups: dict[str, list[_Entry]] = defaultdict(list)
    for each, run in entries:
        groups[", ".join(f"{key}={run.settings.get(key, 'unset')}" for key in differing)].append((each, run))
    unchanged = [name for name, group in groups.items() if not any(each.changed for each, _ in group)]
    return {"" if [name] == unchanged else name: group for name, group in groups.items()}


def _finding(figure: Figure, protocol: str, cases: list[list[_Entry]]) -> Finding:
    """The worst of the cases. Most figures have one."""
    measured = [case for case in cases if _summary(case, figure.metric, figure.last).seeds]
    pick = min if figure.metric.endswith("acc") else max
    worst = pick(measured or cases, key=lambda case: _summary(case, figure.metric, figure.last).mean)
    ours, counterpart = _summary(worst, figure.metric, figure.last), worst[0][0]
    objection = figure.no_verdict
    if changed := sorted({key for case in cases for each, _ in case for key in each.changed}):
        objection = f"{' and '.join(changed)} {'is' if len(changed) == 1 else 'are'} not as in the paper"
    elif len(measured) < counterpart.cases:
        objection = objection or "some of the cases behind a worst case are not run"
    seeds = sorted(run.seed for _, run in worst if not math.isnan(_value(run.metrics, figure.metric, figure.last)))
    unsteady = figure.last == 1 and abs(ours.mean - _summary(worst, figure.metric, STEADY_OVER).mean) > WIDE
    return Finding(counterpart, protocol, ours, tuple(seeds), objection, unsteady)


def _summary(entries: list[_Entry], metric: str, last: int | None) -> Summary:
    return summarize(_value(run.metrics, metric, last) for _, run in entries)


def _value(metrics: pd.DataFrame, metric: str, last: int | None) -> float:
    """The mean of a run's last evaluations, or its highest."""
    if metric not in metrics:
        return math.nan
    evaluated = metrics[metric][metrics["acc"].notna()].astype(float)
    return float(evaluated.max() if last is None else evaluated.tail(last).mean())
