"""One sheet under one measure: the means, the best, the worst case, and the differences from a baseline."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from fedqv.reporting.collect.layout import Sheet
from fedqv.reporting.collect.measures import Measure
from fedqv.reporting.collect.records import Record
from fedqv.reporting.compare.statistics import Difference, Summary, paired_difference, summarize
from fedqv.reporting.render.tables import Cell, Table

MOST_FLAGS_EXPLAINED = 8
LEFT_OUT, COLLAPSED, CUT_SHORT = "†", "‡", "+"
WORST = "Worst case"
NUMBER_COLUMNS = (
    *("metric", "last_rounds", "mean", "standard_error", "seeds", "best", "worst_case"),
    *("baseline", "difference", "difference_low", "difference_high", "pairs", "flags"),
)

Place = tuple[str, str]


class Comparison:
    """`baseline` is the name of a row or of a column; by default, the first row."""

    def __init__(self, sheet: Sheet, measure: Measure, heading: str, baseline: str | None = None) -> None:
        self.sheet, self.measure, self.heading = sheet, measure, heading
        self.baseline = sheet.rows[0] if baseline is None else baseline
        self.values = {
            place: {record.seed: record.value(measure.column, measure.last) for record in cell if record.finished}
            for place, cell in sheet.cells.items()
        }
        summaries = {place: summarize(values.values()) for place, values in self.values.items()}
        self.summaries = {place: summary for place, summary in summaries.items() if summary.seeds}
        self.columns = {column for _, column in self.summaries}

    def means_table(self) -> Table:
        usual = _commonest(summary.seeds for summary in self.summaries.values())
        rows: list[list[Cell | str]] = []
        for row in self.sheet.rows:
            cells = [self._mean_cell((row, column), usual) for column in self.sheet.columns]
            rows.append([row, *cells, *([self._worst_cell(row, usual)] if self.worst else [])])
        unusual = any(summary.seeds != usual for summary in self.summaries.values())
        spread = f"Mean ± standard error over {usual} seeds" if usual > 1 else "One seed"
        notes = [f"{spread}{', or n where given' if unusual else ''}."] if self.summaries else []
        if any(not self._is_complete(row) for row in self.worst):
            notes.append("A worst case marked (k of m) lacks columns, and is never the best.")
        header = [self.heading, *self.sheet.columns, *([WORST] if self.worst else [])]
        return Table(header, rows, f"{self.sheet.title}: {self.measure.title}", [*notes, *self._explained_flags()])

    def differences_table(self) -> Table | None:
        if not self.differences:
            return None
        rows = [row for row in self.sheet.rows if any(place[0] == row for place in self.differences)]
        columns = [column for column in self.sheet.columns if any(place[1] == column for place in self.differences)]
        usual = _commonest(difference.pairs for difference in self.differences.values())
        lines: list[list[Cell | str]] = [
            [row, *(self._difference_cell((row, column), usual) for column in columns)] for row in rows
        ]
        caption = f"{self.sheet.title}: {self.measure.title}, minus {self.baseline}"
        pairs = {difference.pairs for difference in self.differences.values()}
        note = "One pair of runs with the same seed, so no interval."
        if pairs != {1}:
            note = f"Mean over pairs with the same seed ({usual}{', or n where given' if len(pairs) > 1 else ''}), "
            note += "with a 95% t interval; bold where it excludes 0."
        flagged = any(self._marks(place, self._against(place)) for place in self.differences)
        key = f"{LEFT_OUT} A seed is left out, or {COLLAPSED} has collapsed or stalled, on either side."
        key += f" {CUT_SHORT} A lifespan was cut short." * (self.measure.column == "lifespan")
        return Table([self.heading, *columns], lines, caption, [note, *([key] if flagged else [])])

    def numbers(self) -> Iterator[list[str]]:
        """One line for each cell, unrounded: the sheet, the row, the column, then NUMBER_COLUMNS."""
        for place in self.sheet.cells:
            summary = self.summaries.get(place, summarize([]))
            difference = self.differences.get(place)
            line = [self.sheet.title, *place, self.measure.column, self.measure.last, *summary]
            line += [int(place in self.best), int(self.worst.get(place[0]) == place)]
            line += [self.baseline, *difference] if difference else [""] * 5
            line.append("; ".join(text for _, text in self._flags(place)))
            yield ["" if isinstance(item, float) and math.isnan(item) else str(item) for item in line]

    @cached_property
    def best(self) -> set[Place]:
        by_column = ([place for place in self.summaries if place[1] == column] for column in self.columns)
        return {place for rivals in by_column for place in self._best_of(rivals)}

    @cached_property
    def worst(self) -> dict[str, Place]:
        """Each row's worst cell; empty where there is one column, or no better and worse."""
        if len(self.columns) < 2 or self.measure.metric.best is None:
            return {}
        by_row = {row: [place for place in self.summaries if place[0] == row] for row in self.sheet.rows}
        return {row: min(places, key=self._merit) for row, places in by_row.items() if places}

    @cached_property
    def differences(self) -> dict[Place, Difference]:
        found = {
            place: paired_difference(values, self.values[other])
            for place, values in self.values.items()
            if (other := self._against(place)) != place and other in self.values
        }
        return {place: difference for place, difference in found.items() if difference.pairs}

    def _against(self, place: Place) -> Place:
        return (self.baseline, place[1]) if self.baseline in self.sheet.rows else (place[0], self.baseline)

    def _merit(self, place: Place) -> float:
        return self.summaries[place].mean * (1 if self.measure.metric.best == "high" else -1)

    def _best_of(self, rivals: Sequence[Place]) -> list[Place]:
        """All that print the same as the best. One without a rival is not the best of anything."""
        if len(rivals) < 2 or self.measure.metric.best is None:
            return []
        if self.measure.column.removeprefix("val_").startswith(("asr", "lifespan")):
            # A wrecked model seldom gives the attacker's answer, and that is no defence.
            rivals = [place for place in rivals if not any(record.collapsed for record in self.sheet.cells[place])]
        shown = {place: round(self._merit(place), self.measure.metric.digits) for place in rivals}
        highest = max(shown.values(), default=None)
        return [place for place in rivals if shown[place] == highest]

    @cached_property
    def _best_worst_cases(self) -> list[Place]:
        return self._best_of([place for row, place in self.worst.items() if self._is_complete(row)])

    def _columns_in(self, row: str) -> int:
        return sum((row, column) in self.summaries for column in self.columns)

    def _is_complete(self, row: str) -> bool:
        return self._columns_in(row) == len(self.columns)

    def _mean_cell(self, place: Place, usual: int) -> Cell:
        if place in self.summaries:
            return Cell(self._text(self.summaries[place], usual) + self._marks(place), place in self.best)
        states = {record.status for record in self.sheet.cells.get(place, [])} - {"finished"}
        return Cell((", ".join(sorted(states)) or "–") + self._marks(place))

    def _worst_cell(self, row: str, usual: int) -> Cell:
        if (place := self.worst.get(row)) is None:
            return Cell("–")
        part = "" if self._is_complete(row) else f" ({self._columns_in(row)} of {len(self.columns)})"
        marks = self._marks(*((row, column) for column in self.sheet.columns))
        return Cell(self._text(self.summaries[place], usual) + part + marks, place in self._best_worst_cases)

    def _difference_cell(self, place: Place, usual: int) -> Cell:
        if (difference := self.differences.get(place)) is None:
            return Cell("–")
        return Cell(self._text(difference, usual) + self._marks(place, self._against(place)), difference.excludes_zero)

    def _text(self, figure: Summary | Difference, usual: int) -> str:
        count = figure[-1]
        return figure.text(self.measure.metric.digits) + ("" if count == usual else f" (n={count})")

    def _flags(self, place: Place) -> list[tuple[str, str]]:
        cell = self.sheet.cells.get(place, [])
        flags = [
            (LEFT_OUT, _of_seeds([record for record in cell if record.status == status], status))
            for status in ("failed", "unfinished", "damaged")
        ]
        if place in self.summaries:
            blank = [record for record in cell if record.finished and math.isnan(self.values[place][record.seed])]
            flags.append((LEFT_OUT, _of_seeds(blank, "without a value")))
        flags.append((COLLAPSED, _of_seeds([record for record in cell if record.collapsed], "collapsed")))
        for stall in dict.fromkeys(stall for record in cell for stall in record.stalls):
            flags.append((COLLAPSED, _of_seeds([record for record in cell if stall in record.stalls], f"with {stall}")))
        if self.measure.column == "lifespan":
            alive = [
                record for record in cell if record.finished and record.persistence and record.persistence.cut_short
            ]
            flags.append((CUT_SHORT, _of_seeds(alive, "still alive at the end")))
        return [(mark, text) for mark, text in flags if text]

    def _marks(self, *places: Place) -> str:
        marks = "".join(sorted({mark for place in places for mark, _ in self._flags(place)}))
        return f" {marks}" if marks else ""

    def _explained_flags(self) -> list[str]:
        notes = []
        for mark, meaning in ((LEFT_OUT, "Left out"), (COLLAPSED, "Counted"), (CUT_SHORT, "At least")):
            cases = [
                f"{text} in {' / '.join(place)}"
                for place in self.sheet.cells
                for own, text in self._flags(place)
                if own == mark
            ]
            if (more := len(cases) - MOST_FLAGS_EXPLAINED) > 0:
                cases[MOST_FLAGS_EXPLAINED:] = [f"and {more} more, which the CSV and the page list"]
            notes += [f"{mark} {meaning}: {'; '.join(cases)}."] if cases else []
        return notes


def _of_seeds(records: Sequence[Record], state: str) -> str:
    seeds = ", ".join(str(record.seed) for record in records)
    return seeds and f"seed{'s' if len(records) > 1 else ''} {seeds} {state}"


def _commonest(counts: Iterable[int]) -> int:
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count), default=0)
