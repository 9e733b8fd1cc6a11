"""A table of text, written as Markdown, CSV, booktabs LaTeX or HTML. Every cell stays text in each."""

import csv
import html
import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fedqv._internal.files import write_text
from fedqv.reporting.collect.text import printable
from fedqv.reporting.render.escaping import csv_text, latex_text, markdown_text

# About what a line of an article holds, at full size and shrunk by up to a third.
_LINE, _SHRUNKEN_LINE = 66, 105


class Cell(NamedTuple):
    """A table's text, which may be bold."""

    text: str
    bold: bool = False


@dataclass(frozen=True)
class Table:
    """A header and rows of equal length. A plain string is a cell that is not bold.

    The first `name_columns` columns name the row and are set left; the others hold figures and are set right.
    CSV has no bold, caption or notes.

    >>> print(Table(["Method", "Accuracy"], [["FedAvg", "90.1"], ["FedQV", Cell("95.0", bold=True)]]).markdown())
    | Method | Accuracy |
    | :----- | -------: |
    | FedAvg |     90.1 |
    | FedQV  | **95.0** |
    <BLANKLINE>
    """

    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    caption: str = ""
    notes: Sequence[str] = ()
    name_columns: int = 1
    together: int = 1
    """So many figure columns belong together, and are not split over two blocks."""

    def __post_init__(self) -> None:
        if any(len(row) != len(self.header) for row in self.rows):
            raise ValueError(f"every row needs {len(self.header)} cells, as the header has")

    def markdown(self) -> str:
        lines = self._aligned(self._lines(markdown_text, "**{}**"), shortest=3)
        dashes = ["-" * (len(heading) - 1) for heading in lines[0]]
        rule = [f":{line}" if column < self.name_columns else f"{line}:" for column, line in enumerate(dashes)]
        grid = "\n".join(f"| {' | '.join(line)} |" for line in [lines[0], rule, *lines[1:]])
        paragraphs = [markdown_text(self.caption, starts_line=True), grid]
        paragraphs += [markdown_text(note, starts_line=True) for note in self.notes]
        return "\n\n".join(filter(None, paragraphs)) + "\n"

    def text(self) -> str:
        """For a terminal. A star stands for bold."""
        header, *rows = ("  ".join(line).rstrip() for line in self._aligned(self._lines(printable, "*{}")))
        lines = [printable(self.caption), header, "-" * max(map(len, [header, *rows])), *rows]
        return "\n".join(filter(None, [*lines, *map(printable, self.notes)])) + "\n"

    def csv(self) -> str:
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator="\n").writerows(self._lines(csv_text, "{}"))
        return buffer.getvalue()

    def latex(self, split: bool = False, fitted: bool = False) -> str:
        """A `tabular` that needs only booktabs. The caption and notes are comments, for the author to place.

        Args:
            split: Set a table that is wider than a page in blocks of columns, one below the other.
            fitted: Split it, and shrink it if it is still wider than the line. That needs graphicx.
        """
        lines = self._aligned(self._lines(latex_text, r"\textbf{{{}}}"))
        names, figures = range(self.name_columns), range(self.name_columns, len(self.header))
        blocks = self._blocks(figures, _SHRUNKEN_LINE if fitted else _LINE) if split or fitted else [figures]
        body = [rf"\begin{{tabular}}{{{'l' * len(names)}{'r' * len(blocks[0])}}}"]
        for block in blocks:
            header, *rows = (" & ".join(line[column] for column in (*names, *block)) + r" \\" for line in lines)
            body += [r"\toprule" if block is blocks[0] else r"\midrule[\heavyrulewidth]", header, r"\midrule", *rows]
        body += [r"\bottomrule", r"\end{tabular}"]
        if fitted:
            body = [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%", *body[:-1], body[-1] + "}%"]
        comments = [f"% {latex_text(remark)}" for remark in (self.caption, *self.notes) if remark]
        return "\n".join([*comments, *body]) + "\n"

    def _blocks(self, figures: range, characters: int) -> list[range]:
        """The fewest blocks of equally many columns that each fit the line."""
        widths = [len(heading) + 3 for heading in self._aligned(self._lines(printable, "{}"))[0]]
        room = characters - sum(widths[: self.name_columns])
        for count in range(1, len(figures) + 1):
            size = self.together * math.ceil(len(figures) / self.together / count)
            blocks = [figures[start : start + size] for start in range(0, len(figures), size)]
            if size == self.together or size * max(widths[self.name_columns :]) <= room:
                return blocks
        return [figures]

    def html(self) -> str:
        def escaped(text: str) -> str:
            return html.escape(printable(text))

        def row(line: list[str], tag: str) -> str:
            kinds = ["name" if column < self.name_columns else "figure" for column in range(len(line))]
            cells = (f'<{tag} class="{kind}">{text}</{tag}>' for kind, text in zip(kinds, line, strict=True))
            return f"<tr>{''.join(cells)}</tr>"

        header, *rows = self._lines(escaped, "<strong>{}</strong>")
        caption = f"<caption>{escaped(self.caption)}</caption>" if self.caption else ""
        lines = [f"<table>{caption}<thead>{row(header, 'th')}</thead><tbody>", *(row(line, "td") for line in rows)]
        notes = [f'<p class="note">{escaped(note)}</p>' for note in self.notes]
        return "\n".join([*lines, "</tbody></table>", *notes]) + "\n"

    def save(self, stem: Path) -> list[Path]:
        """Write STEM.md, STEM.csv and STEM.tex."""
        texts = {"md": self.markdown(), "csv": self.csv(), "tex": self.latex()}
        files = {stem.with_name(f"{stem.name}.{suffix}"): text for suffix, text in texts.items()}
        for file, text in files.items():
            write_text(file, text)
        return list(files)

    def _lines(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        cells = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in (self.header, *self.rows)]
        return [
            [(bold if cell.bold and cell.text else "{}").format(escape(cell.text)) for cell in row] for row in cells
        ]

    def _aligned(self, lines: list[list[str]], shortest: int = 0) -> list[list[str]]:
        widths = [max(shortest, *map(len, column)) for column in zip(*lines, strict=True)]
        pads = [str.ljust if column < self.name_columns else str.rjust for column in range(len(widths))]
        return [[pad(text, width) for pad, text, width in zip(pads, line, widths, strict=True)] for line in lines]
