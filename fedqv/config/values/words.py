"""Reading a typed word once the type of its setting is known."""

import re
from typing import Any

from fedqv.core.errors import require

_DIGITS = r"(\d{1,3}(_\d{3})+|\d+)"
_WHOLE = re.compile(rf"[-+]?{_DIGITS}", re.ASCII)
_DECIMAL = re.compile(rf"[-+]?({_DIGITS}\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?\.inf|\.nan", re.ASCII | re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LONGEST_NUMBER = 100


class Quoted(str):
    """Text that a YAML file has in quotes, and that is therefore no number unless its setting must be one."""


def read_word(key: str, text: str, kinds: tuple[Any, ...]) -> Any:
    """A decimal number or a truth value, if the setting may be one; else the text as it was typed.

    >>> read_word("seed", "010", (int,)), read_word("out", "1.10", (str,)), read_word("factor", "1e-3", (Any,))
    (10, '1.10', 0.001)
    """
    word, untyped = text.strip(), Any in kinds
    if isinstance(text, Quoted) and (untyped or str in kinds):
        return str(text)
    if word == "None" and type(None) in kinds:  # As Python, and so `wandb agent`, writes it.
        return None
    if word.lower() in _TRUTH and (untyped or bool in kinds):
        return _TRUTH[word.lower()]
    if not (_DECIMAL.fullmatch(word) and (untyped or int in kinds or float in kinds)):
        return str(text)
    require(len(word) <= _LONGEST_NUMBER, f"{key} has {len(word)} digits, above the limit of {_LONGEST_NUMBER}")
    if _WHOLE.fullmatch(word):
        could_be_text = (untyped or str in kinds) and re.match(r"0\d", word)
        require(not could_be_text, f"{key}: {word} could be a number or text; drop the zero, or put it in quotes")
        return int(word)
    if not (untyped or float in kinds) and _MAYBE_THOUSANDS.fullmatch(word):
        require(False, f"{key}: {word} could be {float(word):g} or {word.replace('.', '')}; write it without a dot")
    return float(re.sub(r"\.(?=[in])", "", word.lower()))


def same_value(first: Any, second: Any) -> bool:
    """Equal as a user means it: a flag's text against a file's number, or a name in another spelling."""
    if first is second:
        return True
    try:
        return float(first) == float(second)
    except (TypeError, ValueError):
        return re.sub("[-_ ]", "", str(first)).lower() == re.sub("[-_ ]", "", str(second)).lower()
