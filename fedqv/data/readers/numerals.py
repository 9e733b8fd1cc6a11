"""Numbers as people and spreadsheets write them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_TRUTH = {"1": ["true", "yes"], "0": ["false", "no"]}
_SPACES = " \u00a0\u202f\u2009'\u2019"


def parse(cells: list[str] | pa.Array, mark: str) -> np.ndarray:
    """The cells as float32, read with this decimal mark. NaN for a cell that is no number when read so.

    >>> parse(["1.234,5", "-2e3", "1.5", "TRUE", ""], ",").tolist()
    [1234.5, -2000.0, nan, 1.0, nan]
    """
    text = _tidied(cells)
    text = pc.if_else(_fits(text, mark), text, "nan")
    text = pc.replace_substring(pc.replace_substring_regex(text, _separator(mark), ""), ",", ".")
    with np.errstate(over="ignore"):
        numbers = text.cast(pa.float64()).to_numpy().astype(np.float32)
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def written_with(cells: pa.Array) -> dict[str, np.ndarray]:
    """For each decimal mark, whether each cell has the form of a number that is written with it."""
    text = _tidied(cells)
    return {mark: _fits(text, mark).to_numpy(zero_copy_only=False) for mark in ".,"}


def are_numbers(cells: list[str]) -> np.ndarray:
    """Whether each cell is one, with either decimal mark."""
    return ~np.isnan(parse(cells, ".")) | ~np.isnan(parse(cells, ","))


def _tidied(cells: list[str] | pa.Array) -> pa.Array:
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(pa.array(cells, pa.string()))), "\u2212", "-")
    for digit, words in _TRUTH.items():
        text = pc.if_else(pc.is_in(text, pa.array(words)), digit, text)
    return text


def _fits(text: pa.Array, mark: str) -> pa.Array:
    grouped = rf"[1-9]\d{{0,2}}({_separator(mark)}\d{{3}})+([{mark}]\d*)?"
    plain = rf"(\d+[{mark}]?\d*|[{mark}]\d+)(e[-+]?\d+)?"
    return pc.match_substring_regex(text, rf"^[-+]?({plain}|{grouped})$")


def _separator(mark: str) -> str:
    """A pattern for what may stand between thousands."""
    return f"[{',' if mark == '.' else '.'}{_SPACES}]"
