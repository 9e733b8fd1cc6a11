"""Class labels and party ids, from how people write them to numbers."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from fedqv.core.errors import DataError

Where = Callable[[int], str]
"""Names the file and the place of the value at a position."""

MOST_CLASSES = 25_000
_NUMBER = re.compile(r"[-+]?[0-9]{1,30}([.,][0-9]+)?([eE][-+]?[0-9]{1,2})?")
_NO_PARTY = {"", "nan", "n/a", "#n/a", "null"}
_NO_LABEL = _NO_PARTY | {"na", "<na>", "?", "\\n", "#value!", "#ref!", "#div/0!", "#name?"}
_NO_NUMBER = re.compile(
    r"|n[adr]?|nan|null|nil|none|missing|unk|unknown|undefined|inf|infinity|err|error|tb[ad]|nodata|not.+"
)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,]000")
_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b\u200e\u200f")) | {ord("\u2212"): "-"}


def tidy(value: Any) -> str:
    r"""A value as text, without the differences that nobody sees.

    >>> tidy(" New\xa0York "), tidy(3.0), tidy(b"cat"), tidy(None)
    ('New York', '3', 'cat', '')
    """
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "" if value is None else str(value)
    return " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).split())


def stands_for_nothing(cell: str) -> bool:
    """Whether people write it where a number is missing.

    >>> [stands_for_nothing(cell) for cell in ("N.A.", "--", "#NUM!", "not known", "more")]
    [True, True, True, True, False]
    """
    return bool(_NO_NUMBER.fullmatch("".join(filter(str.isalnum, cell.casefold())))) or cell.strip().startswith("#")


def encode_classes(values: Sequence[Any], where: Where) -> tuple[np.ndarray, list[str]]:
    """Number the labels from 0 in sorted order: by value if all are numbers, else as text.

    >>> encode_classes(["10", "9", "10.0"], str)
    (array([1, 0, 1]), ['9', '10'])
    """
    texts = _texts(values, where, "label", _NO_LABEL)
    numeric = all(map(_NUMBER.fullmatch, texts.values()))
    # Beside labels without decimals, 1,000 may be a thousand. As text it cannot be taken for 1.
    if any(map(_MAYBE_THOUSANDS.fullmatch, texts.values())) and any(map(str.isdigit, texts.values())):
        numeric = False
    if numeric:
        for value, text in texts.items():
            number = Decimal(text.replace(",", "."))
            if number != int(number):
                raise DataError(
                    f"{where(values.index(value))}: the label {text!r} is not a whole number; "
                    "fedqv trains classifiers, so give labels that are classes"
                )
            texts[value] = str(int(number))
    names = sorted(set(texts.values()), key=int) if numeric else sorted(set(texts.values()))
    if len(names) < 2:
        raise DataError(f"{where(0)}: every label is {names[0]!r}; a classifier needs at least two classes")
    if len(names) > max(20, len(values) // 2):
        raise DataError(
            f"{where(0)}: {len(values)} samples have {len(names)} different labels, which look like ids or "
            "measurements; give labels that are classes"
        )
    if len(names) > MOST_CLASSES:
        raise DataError(f"{where(0)}: {len(names):,} classes are above the limit of {MOST_CLASSES:,}; are they ids?")
    return _codes(values, texts, names), names


def encode_categories(values: Sequence[Any], where: Where, kind: str = "value") -> tuple[np.ndarray, list[str]]:
    """Number values that are text, in sorted order."""
    texts = _texts(values, where, kind, _NO_PARTY)
    names = sorted(set(texts.values()))
    return _codes(values, texts, names), names


def encode_parties(values: Sequence[Any], where: Where) -> tuple[np.ndarray, list[str]]:
    """Number the party ids. They are text, so 07 and 7 are two parties."""
    return encode_categories(values, where, "party")


def refuse_placeholders(labels: Sequence[Any], where: Where) -> None:
    """In a table, a lone dash among labels, or `unknown` among numbers, stands for a label that is missing."""
    texts = {label: tidy(label) for label in dict.fromkeys(labels)}
    signs = [label for label, text in texts.items() if not text.strip("-–—._*/")]
    others = [text for label, text in texts.items() if label not in signs]
    words = [label for label, text in texts.items() if not _NUMBER.fullmatch(text)]
    stand_ins = signs if len(others) > 1 and all(any(map(str.isalnum, text)) for text in others) else []
    if len(words) == 1 < len(texts) - 1 and texts[words[0]].lower() in ("none", "missing", "unknown", "nil"):
        stand_ins = words
    for label in stand_ins:
        raise DataError(
            f"{where(labels.index(label))}: the label is missing ({texts[label]!r}); fill it in or remove the sample"
        )


def _texts(values: Sequence[Any], where: Where, kind: str, missing: set[str]) -> dict[Any, str]:
    texts = {value: tidy(value) for value in dict.fromkeys(values)}
    spellings: dict[str, str] = {}
    for value, text in texts.items():
        if text.lower() in missing:
            raise DataError(
                f"{where(values.index(value))}: the {kind} is missing ({text!r}); fill it in or remove the sample"
            )
        # Single letters are exempt: a and A are two classes of handwriting.
        key = (text.casefold().rstrip(".,;:!").strip("'\"") or text) if len(text) > 1 else text
        if (other := spellings.setdefault(key, text)) != text:
            raise DataError(
                f"{where(values.index(value))}: the {kind} {text!r} differs from {other!r} only in case or "
                "punctuation; spell them alike, or rename one"
            )
    return texts


def _codes(values: Sequence[Any], texts: dict[Any, str], names: list[str]) -> np.ndarray:
    number = {name: position for position, name in enumerate(names)}
    return np.array([number[texts[value]] for value in values], dtype=np.int64)
