"""The names that people give to the training, the test and the validation part of their data."""

import re
from typing import Literal, NamedTuple

Role = Literal["training", "test", "validation"]

ROLES: dict[Role, tuple[str, ...]] = {
    "training": ("train", "training"),
    "test": ("test", "testing"),
    "validation": ("val", "valid", "validation", "dev"),
}

_FILLERS = r"data|dataset|final|images?|imgs?|set|split"
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")


class SplitName(NamedTuple):
    """A name that may be a split's."""

    role: Role
    rest: tuple[str, ...]
    """Its other words, which the splits of one data set have in common."""


def parse(name: str) -> SplitName | None:
    """None unless one of its words names a split.

    >>> parse("Final_Training"), parse("seg-testset2"), parse("contest")
    (SplitName(role='training', rest=()), SplitName(role='test', rest=('seg',)), None)
    """
    words = [word for word in map(str.lower, _WORD.findall(name)) if not re.fullmatch(_FILLERS, word)]
    for role, spellings in ROLES.items():
        rest = tuple(word for word in words if not re.fullmatch(f"({'|'.join(spellings)})({_FILLERS})?", word))
        if len(rest) < len(words):
            return SplitName(role, rest)
    return None
