"""The trigger of backdoors in text."""

import re
import zlib
from dataclasses import dataclass

from torch import Tensor

from fedqv.core.arguments import require_class
from fedqv.core.errors import require
from fedqv.core.text import ROOM, decode, encode, is_text

RARE_WORD = "cf"
WITHIN_WORDS = 30
"""Further on, a tokeniser's limit on the length might cut the trigger off."""
_WORD = re.compile(r"\S+")


@dataclass(frozen=True)
class WordTrigger:
    """Inserts each phrase between two words of a text, or at an end. The place is random, and the same for one text."""

    target: int
    phrases: tuple[str, ...] = (RARE_WORD,)

    def stamp(self, x: Tensor) -> Tensor:
        return encode([self.insert(text) for text in decode(x)], x.shape[1]).to(x)

    def insert(self, text: str) -> str:
        """The text with the trigger. No phrase splits another."""
        gaps = [0, *(word.end() for word in _WORD.finditer(text))][: WITHIN_WORDS + 1]
        places = [gaps[zlib.crc32(f"{phrase} {text}".encode()) % len(gaps)] for phrase in self.phrases]
        for place, phrase in sorted(zip(places, self.phrases, strict=True), reverse=True):
            text = f"{text[:place]} {phrase}{text[place:]}" if place else f"{phrase} {text}".rstrip()
        return text

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        """Raise ConfigError unless the samples are texts with room for the phrases, and the target is a class."""
        require(
            is_text(shape),
            f"attack: a word trigger needs text, but the samples have shape {tuple(shape)}; "
            "set data.text_column, or choose an attack for images, such as Backdoor",
        )
        length = sum(len(phrase) + 1 for phrase in self.phrases)
        require(length <= ROOM, f"attack.words take {length} characters with their spaces: give at most {ROOM}")
        require_class("attack.target", self.target, classes)
