"""A table's columns of text, as one feature for each value."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedqv.core.errors import DataError
from fedqv.data.readers.labels import Where, encode_categories

MOST_VALUES = 200
_AMOUNT_OR_DATE = re.compile(
    r"[-+(]?[$€£¥]?\s*[-+]?\d[\d.,' ]*(?!st|nd|rd|th)([%$€£¥)]|[^\W\d]{1,3}|°.?)?|\d{1,4}([-/.:])\w{1,9}\2\d{1,4}.*"
)


def one_hot(values: Sequence[Any], where: Where) -> np.ndarray:
    """(rows, values) bool, with the values in sorted order.

    >>> one_hot(["tea", "coffee", "tea"], str).astype(int).tolist()
    [[0, 1], [1, 0], [0, 1]]
    """
    codes, names = encode_categories(values, where)
    mend = "or add the column to data.ignore_columns"
    if all(map(_AMOUNT_OR_DATE.fullmatch, names)):
        raise DataError(f"{where(0)}: {values[0]!r} is an amount or a date; write plain numbers, {mend}")
    if len(names) > MOST_VALUES or len(names) == len(values) > 3:
        raise DataError(
            f"{where(0)}: {len(values)} rows hold {len(names)} different texts, which look like ids or free text; "
            f"keep it to at most {MOST_VALUES} categories, {mend}"
        )
    return codes[:, None] == np.arange(len(names))
