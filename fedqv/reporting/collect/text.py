"""Cleaning the words that users wrote, such as labels and paths."""

import unicodedata


def printable(text: str) -> str:
    """Without line breaks, a terminal's control codes, or code points that no file can hold."""
    visible = (" " if unicodedata.category(character) in ("Cc", "Cs") else character for character in text)
    return " ".join("".join(visible).split())
