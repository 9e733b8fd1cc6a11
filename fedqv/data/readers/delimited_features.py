"""A CSV file's features. They stay text until the last row has shown which are numbers, and with which decimal mark."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedqv.core.errors import DataError
from fedqv.data.readers import categories, numerals
from fedqv.data.readers.table import Columns


class _Block(NamedTuple):
    lines: list[int]
    distinct: pa.Array
    codes: np.ndarray
    """(rows, features): each cell's position in `distinct`."""
    fits: dict[str, np.ndarray]
    """For each decimal mark, which of `distinct` are numbers."""


class _Cell(NamedTuple):
    line: int
    column: int
    text: str


class Features:
    """Takes the rows block by block."""

    def __init__(self, path: Path, columns: Columns, delimiter: str) -> None:
        self._path, self._columns, self._delimiter = path, columns, delimiter
        self._numeric = np.array([column not in columns.categories for column in columns.features])
        self._blocks: list[_Block] = []

    def add(self, rows: Sequence[tuple[int, list[str]]]) -> None:
        """Each row is its line's number and its cells."""
        cells = [row[column] for _, row in rows for column in self._columns.features]
        encoded = pa.array(cells, pa.string()).dictionary_encode()
        codes = encoded.indices.to_numpy().reshape(len(rows), -1)
        block = _Block([line for line, _ in rows], encoded.dictionary, codes, numerals.written_with(encoded.dictionary))
        no_number = ~(block.fits["."] | block.fits[","])
        for feature in np.flatnonzero(self._numeric & no_number[codes].any(axis=0)):
            self._numeric[feature] = not categories.may_be_categories(cells[feature :: codes.shape[1]])
        self._refuse(block, no_number)
        self._blocks.append(block)

    def texts(self) -> dict[int, list[str]]:
        """The cells of the columns that are not numbers."""
        return {
            self._columns.features[feature]: [
                sys.intern(text)
                for block in self._blocks
                for text in block.distinct.take(block.codes[:, feature]).to_pylist()
            ]
            for feature in np.flatnonzero(~self._numeric)
        }

    def numbers(self) -> np.ndarray:
        """The other columns, as float32."""
        mark, parsed = self._decimal_mark(), []
        for block in self._blocks:
            values = numerals.parse(block.distinct, mark)
            self._refuse(block, np.isnan(values))  # Too large for float32.
            parsed.append(values[block.codes.compress(self._numeric, axis=1)])
        return np.concatenate(parsed)

    def _decimal_mark(self) -> str:
        marks = [mark for mark in ".," if self._columns.settings.decimal in ("auto", mark)]
        misfits = {mark: cell for mark in marks if (cell := self._first((b, ~b.fits[mark]) for b in self._blocks))}
        usable = [mark for mark in marks if mark not in misfits]
        if not usable:
            mark = max(misfits, key=misfits.__getitem__)  # The mark that got furthest is the likelier one.
            raise DataError(
                f"{self._place(misfits[mark])}: {misfits[mark].text!r} does not use the decimal mark {mark!r}; "
                "use one mark throughout, and check data.decimal"
            )
        # Between commas, a dot is a decimal mark unless the file shows otherwise.
        doubtful = "," if self._delimiter == "," else "[.,]"
        marked = ((b, np.asarray(pc.match_substring_regex(b.distinct, doubtful))) for b in self._blocks)
        if len(usable) == 2 and (cell := self._first(marked)):
            readings = " or ".join(f"{numerals.parse([cell.text], mark)[0]:g}" for mark in usable)
            raise DataError(f"{self._place(cell)}: {cell.text!r} could be {readings}; set data.decimal to '.' or ','")
        return usable[0]

    def _refuse(self, block: _Block, unusable: np.ndarray) -> None:
        if cell := self._first([(block, unusable)]):
            raise DataError(f"{self._place(cell)}: {categories.not_a_number(cell.text)}")

    def _first(self, sought: Iterable[tuple[_Block, np.ndarray]]) -> _Cell | None:
        """The first cell in a column of numbers that is sought. Each block comes with a mask over its `distinct`."""
        for block, mask in sought:
            if (found := mask[block.codes] & self._numeric).any():
                row, feature = divmod(int(found.argmax()), found.shape[1])
                text = block.distinct[int(block.codes[row, feature])].as_py()
                return _Cell(block.lines[row], self._columns.features[feature], text)
        return None

    def _place(self, cell: _Cell) -> str:
        return f"{self._path}, line {cell.line}, column {self._columns.names[cell.column]!r}"
