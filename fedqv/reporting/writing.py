"""Putting a report together, and writing its files."""

import re
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fedqv._internal.files import replacing
from fedqv.reporting.collect.layout import lay_out
from fedqv.reporting.collect.measures import DEFAULT_METRICS, Best, choose_measures
from fedqv.reporting.collect.records import read_records
from fedqv.reporting.collect.text import printable
from fedqv.reporting.collect.versions import settle_versions
from fedqv.reporting.compare.comparison import compare_sheet, find_baseline
from fedqv.reporting.compare.published import compare, measurements_of
from fedqv.reporting.compare.tuning import choose_criterion, tuned
from fedqv.reporting.render.comparison_tables import means_table
from fedqv.reporting.render.gallery import DEFAULT_MAPS, draw_gallery
from fedqv.reporting.render.page import render_page, tally
from fedqv.reporting.render.published_table import concluded_table
from fedqv.reporting.render.table_files import LATEX_FILE, LATEX_FOLDER, combined_files, latex_files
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
    baseline, baseline_notes = find_baseline(layout, choices.baseline)
    criterion = choose_criterion(records, choices.select)
    sheets = [each for sheet in layout.sheets for each in (tuned(sheet, criterion), sheet) if each]
    comparisons = {sheet.title: compare_sheet(sheet, measures, layout.row_heading, baseline) for sheet in sheets}
    drawn = dict.fromkeys([*DEFAULT_METRICS, *(measure.column for measure in measures)])
    gallery = draw_gallery(layout.sheets, list(drawn), choices.maps)
    measurements, published_notes = measurements_of(records)
    published = [concluded_table(findings) for findings in compare(measurements).values()]
    notes = [*map(printable, (*reading_notes, *version_notes, *baseline_notes, *gallery.notes, *published_notes))]

    texts = {"report.html": render_page(folder.resolve().name, layout, comparisons, published, gallery, notes)}
    texts |= combined_files([comparison for sheet in comparisons.values() for comparison in sheet], published)
    latex = latex_files(list(comparisons.values()))
    curves = {
        f"report-curves{f'-{number}' if number > 1 else ''}.{kind}": content
        for kind, pictures in (("png", gallery.curves), ("pdf", gallery.pdf_curves))
        for number, content in enumerate(pictures.values(), 1)
    }
    out = out or folder
    _write_files(out, texts | curves)
    _write_files(out / LATEX_FOLDER, latex)
    files = [out / name for name in (*texts, LATEX_FOLDER, *curves)]
    kept = [*_others(out / LATEX_FOLDER, LATEX_FILE, latex), *_others(out, _CURVES_FILE, curves)]

    main = comparisons[sheets[0].title]
    main_tables = [means_table(each) for each in main if each.measure.last == main[0].measure.last]
    more = f"; the largest of {len(layout.sheets)} groups is shown" if len(layout.sheets) > 1 else ""
    return Report(tally(records) + more, main_tables + published, notes, files, kept)


def _write_files(folder: Path, files: Mapping[str, str | bytes]) -> None:
    with suppress(OSError):  # Writing names the cause.
        folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with replacing(folder / name) as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)


def _others(folder: Path, kind: re.Pattern[str], written: Container[str]) -> list[Path]:
    return sorted(file for file in folder.glob("*") if kind.fullmatch(file.name) and file.name not in written)
