"""The report's tables as LaTeX files, one for each."""

import re
from collections.abc import Sequence

from fedqv.reporting.collect.names import made_unique
from fedqv.reporting.compare.comparison import Comparison
from fedqv.reporting.render.tables import Cell, Table

FOLDER = "report-tables"
FILE = re.compile(r"group\d+-[\w-]+-last\d+(-differences)?\.tex")


def latex_files(sheets: Sequence[Sequence[Comparison]]) -> dict[str, str]:
    """By file name. Each sheet also gets accuracy and attack success rate in one table."""
    tables: dict[str, Table | None] = {}
    for number, comparisons in enumerate(sheets, 1):
        columns = [each.measure.column for each in comparisons]
        words = made_unique({column: re.sub(r"\W+", "_", column, flags=re.ASCII)[:60] for column in columns})
        by_measure = {(each.measure.column, each.measure.last): each for each in comparisons}
        for (column, last), each in by_measure.items():
            name = f"group{number}-{re.sub(r'[^0-9A-Za-z_]+', '-', words[column]).strip('-')}-last{last}"
            tables |= {name: each.means_table(), f"{name}-differences": each.differences_table()}
            if column == "acc" and ("asr", last) in by_measure:
                tables[f"group{number}-acc-asr-last{last}"] = _paired(each, by_measure["asr", last])
    return {f"{name}.tex": table.latex(fitted=True) for name, table in tables.items() if table}


def _paired(accuracy: Comparison, success: Comparison) -> Table:
    first, second = accuracy.means_table(), success.means_table()
    header = [first.header[0]]
    rows: list[list[Cell | str]] = [[row[0]] for row in first.rows]
    for index, column in enumerate(accuracy.sheet.columns, 1):
        header += [f"{column} ACC", f"{column} ASR"]
        for row, *sources in zip(rows, first.rows, second.rows, strict=True):
            row += [source[index] for source in sources]
    caption = first.caption.replace("Accuracy (%)", "Accuracy and attack success rate (%)")
    return Table(header, rows, caption, list(dict.fromkeys([*first.notes, *second.notes])), together=2)
