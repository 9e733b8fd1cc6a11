"""One look for every figure: colours, line styles, legends and files."""

import io
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from fedqv._internal.files import replacing

# Okabe and Ito's colours for colour-blind readers, without their yellow, which is lost on white.
PALETTE = BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#000000",
)
GREY = "#767676"


class LineStyle(NamedTuple):
    """How one method's line is drawn."""

    color: str
    linestyle: str = "-"


# A line is solid with FedQV and dashed without, so a pair can be told apart in grey too.
_FIXED = {"FedAvg": LineStyle(VERMILION, "--"), "FedQV": LineStyle(BLUE)} | {
    defence + suffix: LineStyle(color, dashes)
    for defence, color in {"Multi-Krum": GREEN, "Trimmed-Mean": ORANGE, "Reputation": PURPLE}.items()
    for suffix, dashes in {"": "--", " + FedQV": "-"}.items()
}
_FIXED_BY_SPELLING = {name.replace("-", ""): line for name, line in _FIXED.items()} | _FIXED
_ALL = [LineStyle(color, dashes) for dashes in ("-.", ":", "-", "--") for color in PALETTE]
MOST_LINES = len(_ALL)

_RC: dict[str, Any] = {
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "lines.linewidth": 1.5,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "savefig.dpi": 150,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
}
_WITHOUT_DATE_OR_VERSION: dict[str, dict[str, Any]] = {
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
    "png": {"Software": None},
}


@contextmanager
def style() -> Iterator[None]:
    """Make and draw figures inside this. A matplotlibrc has no effect there, and nothing is changed outside."""
    with matplotlib.style.context(["default", _RC]):
        yield


def method_style(name: str) -> LineStyle:
    """The same colour and dashes for a name in every figure and process.

    >>> method_style("MultiKrum + FedQV") == method_style("Multi-Krum + FedQV")
    True
    """
    by_hash = _ALL[zlib.crc32(name.encode(errors="replace")) % len(PALETTE)]
    return _FIXED_BY_SPELLING.get(name, by_hash)


def method_styles(names: Iterable[str]) -> dict[str, LineStyle]:
    """Styles for lines that share a figure: a name whose colour is taken moves to the least used one."""
    names = list(dict.fromkeys(names))
    chosen: dict[str, LineStyle] = {}
    for name in sorted(names, key=lambda name: name not in _FIXED_BY_SPELLING):
        wanted, taken = method_style(name), list(chosen.values())
        colors = [line.color for line in taken]
        if name not in _FIXED_BY_SPELLING or wanted in taken:
            wanted = min([wanted, *_ALL], key=lambda line: (taken.count(line), colors.count(line.color)))
        chosen[name] = wanted
    return {name: chosen[name] for name in names}


def plain(text: str) -> str:
    """A user's words for a title or an axis, where matplotlib would read `$...$` as mathematics."""
    return text.replace("$", r"\$")


def add_legend(target: Axes | Figure, entries: Mapping[str, Artist], **options: Any) -> Legend:
    """A legend that shows its labels as they are. matplotlib's own drops those that start with an underscore."""
    legend = target.legend(list(entries.values()), ["."] * len(entries), **options)
    for text, label in zip(legend.get_texts(), entries, strict=True):
        text.set_text(plain(label))
    return legend


def save(figure: Figure, stem: Path, formats: Iterable[str] = ("pdf", "png")) -> list[Path]:
    """Write STEM.pdf and STEM.png. The same drawing gives the same bytes."""
    files = []
    for kind in formats:
        files.append(stem.with_name(f"{stem.name}.{kind}"))
        with style(), replacing(files[-1]) as draft:
            figure.savefig(draft, format=kind, metadata=_WITHOUT_DATE_OR_VERSION[kind])
    return files


def picture(figure: Figure, kind: str) -> bytes:
    """The figure as a png or pdf file, with nothing in it that changes from one day to the next."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The bundled font lacks some scripts. Their letters show as boxes here, and as they are in the tables.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(buffer, format=kind, dpi=120, metadata={"Software" if kind == "png" else "CreationDate": None})
    return buffer.getvalue()
