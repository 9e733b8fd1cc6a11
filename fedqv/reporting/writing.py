"""Putting a report together, and writing its files."""

import re
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fedqv._internal.files import replacing
from fedqv.core.errors import ConfigError, suggest
from fedqv.reporting.collect.layout import Layout, Sheet, lay_out
from fedqv.reporting.collect.measures import DEFAULT_METRICS, Best, Measure, choose_measures
from fedqv.reporting.collect.records import read_records
from fedqv.reporting.collect.tuning import choose_criterion, tuned
from fedqv.reporting.collect.versions import settle_versions
from fedqv.reporting.compare.comparison import NUMBER_COLUMNS, Comparison
from fedqv.reporting.render import latex as paper_tables
from fedqv.reporting.render.escaping import one_line
from fedqv.reporting.render.gallery import DEFAULT_MAPS, draw_gallery
from fedqv.reporting.render.html import render_page, tally
from fedqv.reporting.render.published import published_tables
from fedqv.reporting.render.tables import Table

_CURVES_FILE = re.compile(r"report-curves(-\d+)?\.(png|pdf)")


@dataclass(frozen=True)
class Choices:
    """The command's options. An empty one stands for its default."""

    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    metrics: Sequence[str] = ()
    last: Sequence[int] = ()
    baseline: str | None = None
    best: Best | None = None
    maps: int = DEFAULT_MAPS
    select: str | None = None


class Report(NamedTuple):
    """What was written, for the command to print."""

    summary: str
    main_tables: list[Table]
    """The largest sheet, under each metric; then the published figures."""
    notes: list[str]
    files: list[Path]
    kept: list[Path]
    """The tables and curves of earlier reports that this one did not replace. A paper may include them."""


def write_report(folder: Path, choices: Choices, out: Path | None = None) -> Report:
    """Read the runs in a folder, and write the page, the tables and the curves into `out`, or else beside the runs."""
    records, reading_notes = read_records(folder)
    records, version_notes = settle_versions(records)
    layout = lay_out(records, choices.rows, choices.columns)
    measures = choose_measures(records, choices.metrics, choices.last, choices.best)
    baseline, baseline_notes = _find_baseline(layout, choices.baseline)
    criterion = choose_criterion(records, choices.select)
    sheets = [each for sheet in layout.sheets for each in (tuned(sheet, criterion), sheet) if each]
    comparisons = {sheet.title: _compare(sheet, measures, layout.row_heading, baseline) for sheet in sheets}
    drawn = dict.fromkeys([*DEFAULT_METRICS, *(measure.column for measure in measures)])
    gallery = draw_gallery(layout.sheets, list(drawn), choices.maps)
    published, published_notes = published_tables(records)
    notes = [*map(one_line, (*reading_notes, *version_notes, *baseline_notes, *gallery.notes, *published_notes))]

    texts = {"report.html": render_page(folder.resolve().name, layout, comparisons, published, gallery, notes)}
    texts |= _table_files([comparison for sheet in comparisons.values() for comparison in sheet], published)
    latex = paper_tables.latex_files(list(comparisons.values()))
    curves = {
        f"report-curves{f'-{number}' if number > 1 else ''}.{kind}": content
        for kind, pictures in (("png", gallery.curves), ("pdf", gallery.pdf_curves))
        for number, content in enumerate(pictures.values(), 1)
    }
    out = out or folder
    _write_files(out, texts | curves)
    _write_files(out / paper_tables.FOLDER, latex)
    files = [out / name for name in (*texts, paper_tables.FOLDER, *curves)]
    kept = [*_others(out / paper_tables.FOLDER, paper_tables.FILE, latex), *_others(out, _CURVES_FILE, curves)]

    main = comparisons[sheets[0].title]
    main_tables = [each.means_table() for each in main if each.measure.last == main[0].measure.last]
    more = f"; the largest of {len(layout.sheets)} groups is shown" if len(layout.sheets) > 1 else ""
    return Report(tally(records) + more, main_tables + published, notes, files, kept)


def _find_baseline(layout: Layout, wanted: str | None) -> tuple[str | None, list[str]]:
    if wanted is None:
        return None, []
    names = dict.fromkeys(name for sheet in layout.sheets for name in (*sheet.rows, *sheet.columns))
    if (baseline := one_line(wanted)) not in names:
        raise ConfigError(f"--baseline: no row or column is named '{baseline}'; {suggest(baseline, names)}")
    without = [sheet.title for sheet in layout.sheets if baseline not in (*sheet.rows, *sheet.columns)]
    return baseline, [f"{title} has no {baseline}, and so no differences" for title in without]


def _compare(sheet: Sheet, measures: Sequence[Measure], heading: str, baseline: str | None) -> list[Comparison]:
    """Without the measures that no run has, such as ASR on tabular data; but a sheet of failures still shows."""
    longest = max(len(record.metrics) for cell in sheet.cells.values() for record in cell)
    fitting = dict.fromkeys(measure.over(longest) for measure in measures)
    comparisons = [Comparison(sheet, measure, heading, baseline) for measure in fitting]
    return [comparison for comparison in comparisons if comparison.summaries] or comparisons[:1]


def _table_files(comparisons: Sequence[Comparison], published: Sequence[Table]) -> dict[str, str]:
    tables = [table for each in comparisons for table in (each.means_table(), each.differences_table()) if table]
    tables += published
    numbers = [line for comparison in comparisons for line in comparison.numbers()]
    return {
        "report-tables.md": "\n".join(table.markdown() for table in tables),
        "report-tables.csv": Table(["group", "row", "column", *NUMBER_COLUMNS], numbers).csv(),
        "report-tables.tex": "\n\\bigskip\n\n".join(table.latex(split=True) for table in tables),
    }


def _write_files(folder: Path, files: Mapping[str, str | bytes]) -> None:
    with suppress(OSError):  # Writing names the cause.
        folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with replacing(folder / name) as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)


def _others(folder: Path, kind: re.Pattern[str], written: Container[str]) -> list[Path]:
    return sorted(file for file in folder.glob("*") if kind.fullmatch(file.name) and file.name not in written)
