"""Keeping a user's words as text in each format."""

import re

from fedqv._internal.text import no_formula
from fedqv.reporting.collect.text import printable

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")

_GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SIGNS = {"±": r"\pm", "−": "-", "×": r"\times", "≤": r"\leq", "≥": r"\geq", "≈": r"\approx", "→": r"\to"}
_SIGNS |= {"∞": r"\infty", "†": r"\dagger", "‡": r"\ddagger", "<": "<", ">": ">", "|": "|"}
_SIGNS |= {letter: f"\\{name}" for letter, name in zip(_GREEK_LETTERS, _GREEK_NAMES.split(), strict=True)}
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # After `\\` these would be read as its argument.
    | {character: f"${command}$" for character, command in _SIGNS.items()}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {'"': r"\texttt{\char34}", "–": "--"}
)


def markdown_text(text: str, starts_line: bool = False) -> str:
    """Backslashes before what could be markup. An underscore inside a word is none."""
    escaped = re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    return re.sub(r"^(\d+(?=[.)])|(?=[#+=-]))", r"\1\\", escaped) if starts_line else escaped


def latex_text(text: str) -> str:
    """Greek letters and common signs become commands. Other scripts are left for XeLaTeX or LuaLaTeX."""
    return re.sub(r"-(?=-)", "-\0", printable(text)).translate(_LATEX).replace("\0", "{}")


def csv_text(text: str) -> str:
    """An apostrophe before what a spreadsheet would run as a formula. Numbers stay numbers."""
    text = printable(text)
    if _NUMBER.fullmatch(with_hyphen := text.replace("−", "-")):
        return with_hyphen
    return no_formula(text)
