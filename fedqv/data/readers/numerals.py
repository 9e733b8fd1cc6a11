"""Numbers as people and spreadsheets write them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_TRUTH = {"1": ["true", "yes"], "0": ["false", "no"]}
_SPACES = " \u00a0\u202f\u2009'\u2019"


def parse(cells: list[str], mark: str) -> np.ndarray:
    """The cells as float32, read with this decimal mark. NaN for a cell that is no number when read so.

    >>> parse(["1.234,5", "-2e3", "1.5", "TRUE", ""], ",").tolist()
    [1234.5, -2000.0, nan, 1.0, nan]
    """
    distinct = pa.array(cells, pa.string()).dictionary_encode()
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(distinct.dictionary)), "\u2212", "-")
    for digit, words in _TRUTH.items():
        text = pc.if_else(pc.is_in(text, pa.array(words)), digit, text)
    separator = f"[{',' if mark == '.' else '.'}{_SPACES}]"
    grouped = rf"[1-9]\d{{0,2}}({separator}\d{{3}})+([{mark}]\d*)?"
    plain = rf"(\d+[{mark}]?\d*|[{mark}]\d+)(e[-+]?\d+)?"
    text = pc.if_else(pc.match_substring_regex(text, rf"^[-+]?({plain}|{grouped})$"), text, "nan")
    text = pc.replace_substring(pc.replace_substring_regex(text, separator, ""), ",", ".")
    with np.errstate(over="ignore"):
        numbers = text.cast(pa.float64()).to_numpy().astype(np.float32)
    numbers[np.isinf(numbers)] = np.nan
    return numbers[distinct.indices.to_numpy()]


def are_numbers(cells: list[str]) -> np.ndarray:
    """Whether each cell is one, with either decimal mark."""
    return ~np.isnan(parse(cells, ".")) | ~np.isnan(parse(cells, ","))
