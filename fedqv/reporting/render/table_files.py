"""The report's tables as files: all together in each format, and one by one in LaTeX."""

import re
from collections.abc import Sequence

from fedqv.reporting.collect.names import made_unique
from fedqv.reporting.compare.comparison import Comparison
from fedqv.reporting.render.comparison_tables import NUMBER_COLUMNS, differences_table, means_table, number_lines
from fedqv.reporting.render.tables import Cell, Table

LATEX_FOLDER = "report-tables"
LATEX_FILE = re.compile(r"group\d+-[\w-]+-last\d+(-differences)?\.tex")


def combined_files(comparisons: Sequence[Comparison], published: Sequence[Table]) -> dict[str, str]:
    """By file name, all the tables as Markdown, as CSV and as LaTeX."""
    tables = [table for each in comparisons for table in (means_table(each), differences_table(each)) if table]
    tables += published
    numbers = [line for comparison in comparisons for line in number_lines(comparison)]
    return {
        "report-tables.md": "\n".join(table.markdown() for table in tables),
        "report-tables.csv": Table(["group", "row", "column", *NUMBER_COLUMNS], numbers).csv(),
        "report-tables.tex": "\n\\bigskip\n\n".join(table.latex(split=True) for table in tables),
    }


def latex_files(sheets: Sequence[Sequence[Comparison]]) -> dict[str, str]:
    """By file name. Each sheet also gets accuracy and attack success rate in one table."""
    tables: dict[str, Table | None] = {}
    for number, comparisons in enumerate(sheets, 1):
        columns = [each.measure.column for each in comparisons]
        words = made_unique({column: re.sub(r"\W+", "_", column, flags=re.ASCII)[:60] for column in columns})
        by_measure = {(each.measure.column, each.measure.last): each for each in comparisons}
        for (column, last), each in by_measure.items():
            name = f"group{number}-{re.sub(r'[^0-9A-Za-z_]+', '-', words[column]).strip('-')}-last{last}"
            tables |= {name: means_table(each), f"{name}-differences": differences_table(each)}
            if column == "acc" and ("asr", last) in by_measure:
                tables[f"group{number}-acc-asr-last{last}"] = _paired(each, by_measure["asr", last])
    return {f"{name}.tex": table.latex(fitted=True) for name, table in tables.items() if table}


def _paired(accuracy: Comparison, success: Comparison) -> Table:
    first, second = means_table(accuracy), means_table(success)
    header = [first.header[0]]
    rows: list[list[Cell | str]] = [[row[0]] for row in first.rows]
    for index, column in enumerate(accuracy.sheet.columns, 1):
        header += [f"{column} ACC", f"{column} ASR"]
        for row, *sources in zip(rows, first.rows, second.rows, strict=True):
            row += [source[index] for source in sources]
    caption = first.caption.replace("Accuracy (%)", "Accuracy and attack success rate (%)")
    return Table(header, rows, caption, list(dict.fromkeys([*first.notes, *second.notes])), together=2)
