"""Telling a table's header from a row of its values."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from fedqv.data.readers import numerals
from fedqv.data.readers.labels import stands_for_nothing, tidy


def holds_values(row: list[str], others: Sequence[list[str]], label: int | None) -> bool:
    """Whether a row is like the table's other rows. `label` is the position of its cell that has the label's name.

    A name is a word above numbers, or one that its column of repeating values lacks. A value is a number or, which
    counts twice, a word that recurs in its column.

    >>> others = [["Farm", "Low"], ["Town", "High"], ["Town", "Low"], ["Farm", "Low"]]
    >>> holds_values(["Town", "High"], others, None), holds_values(["place", "income"], others, None)
    (True, False)
    """
    cells = list(map(tidy, row))
    rest = [tidied for other in others if (tidied := list(map(tidy, other))) != cells]
    columns = [[other[column] for other in rest] for column in range(len(cells))]
    number = numerals.are_numbers(cells)
    words = [column for column, cell in enumerate(cells) if not number[column] and not stands_for_nothing(cell)]
    recurring = [column for column in words if cells[column] in columns[column]]
    absent = [columns[column] for column in words if column not in recurring]
    if any(values and numerals.are_numbers(values).all() for values in absent):
        return False
    names = sum(0 < 2 * len(set(values)) <= len(values) for values in absent)
    numbers = list(compress(cells, number))
    if label is None:
        return 2 * len(numbers) >= len(cells) or 2 * len(recurring) + len(numbers) > names
    # A row that names the label needs more against it: a column `spam` may well hold `spam` and `ham`.
    values = 2 * len(recurring) + (0 if _count_up(numbers) else len(numbers))
    return bool(recurring or number[label]) and values > names + 1


def _count_up(numbers: list[str]) -> bool:
    """As pandas' default names do, and years or wavelengths."""
    values = numerals.parse(numbers, ".").tolist()
    return values == [0, 1] or (len(values) > 2 and bool(np.all(np.diff(values) > 0)))
