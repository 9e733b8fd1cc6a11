"""Reading a CSV file of published figures, as people type and save them. docs/configuration.md has the format."""

import csv
import math
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fedqv._internal.text import encoding_of
from fedqv.config.parse import is_setting, setting_hints
from fedqv.config.published.figures import ANY, WORST, Figure
from fedqv.config.values.words import same_value
from fedqv.core.errors import ConfigError, nearest, require, suggest

MAX_BYTES = 1024 * 1024
METRICS = ("acc", "asr", "asr_untriggered", "asr_unpoisoned", "val_acc", "val_asr")
"""The columns of metrics.csv that are percentages, as the verdict's margin is."""

_OWN_COLUMNS = (
    "value",
    "standard_error",
    "standard_deviation",
    "seeds",
    "metric",
    "statistic",
    "no_verdict",
    "comment",
)
_DELIMITERS = ",;\t|"
_NO_FIGURE = ("", "-", "–", "—", "n/a", "na", "nan")
_NUMBER = re.compile(r"((?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?) ?(%?)", re.ASCII | re.IGNORECASE)
_PLUS_MINUS = re.compile(r"±|\+/?-|\$?\\pm\$?")
_NOTE = re.compile(r"#\s*note:(.*)", re.IGNORECASE)


class PublishedTable(NamedTuple):
    """A file's content."""

    figures: list[Figure]
    note: str


def read_published(path: Path, axes: Collection[str]) -> PublishedTable:
    """The figures in a file whose columns may name settings, or these axes."""
    lines = _lines(path)
    start, delimiter = _find_header(path, lines)
    rows = _rows(path, lines, start, delimiter)
    _, header = next(rows)
    columns = [_column(path, name, axes) for name in header]
    for name in filter(None, columns):
        require(columns.count(name) == 1, f"{path} has two columns named '{name}'; keep one")
    figures: dict[object, Figure] = {}
    for line, cells in (row for row in rows if row[1] != header):
        try:
            figure = _figure(line, _by_column(columns, cells, delimiter), axes)
        except ConfigError as error:
            raise ConfigError(f"{path}, line {line}: {error}") from None
        if figure:
            first = figures.setdefault((figure.place, figure.metric, figure.last), figure)
            mend = "remove one, or add a column that tells them apart"
            require(replace(first, line=line) == figure, f"{path}: lines {first.line} and {line} give one cell; {mend}")
    require(bool(figures), f"{path} has no figures below its header")
    accuracies = [figure.value for figure in figures.values() if figure.metric.endswith("acc")]
    require(max(accuracies, default=100) > 1, f"{path}: no accuracy is above 1; write percentages, such as 98.5")
    notes = [match[1].strip(f'{delimiter}" ') for line in lines if (match := _NOTE.match(_tidy(line).lstrip('"')))]
    return PublishedTable(list(figures.values()), " ".join(notes))


def _lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        mend = "a config's path starts from the config's own folder"
        raise ConfigError(f"published: cannot read {path}: {error.strerror}; {mend}") from None
    require(
        len(content) <= MAX_BYTES, f"{path} is larger than {MAX_BYTES // 1024} KiB, the limit for published figures"
    )
    require(bool(content.strip()), f"{path} is empty; put a header and the figures in it")
    encoding = None if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) else encoding_of(content)
    require(encoding is not None, f"{path} is not text; save it as CSV")
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n|$)", content.decode(str(encoding), errors="replace"))


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """The first line with a cell `value`, and the delimiter that shows it. Titles above it are passed over."""
    for start, line in enumerate(lines):
        for delimiter in () if line.startswith("#") else _DELIMITERS:
            if any(_name(cell.strip("\"' \r\n")) == "value" for cell in line.split(delimiter)):
                return start, delimiter
    raise ConfigError(
        f"{path} has no header with a column `value`; start with a line such as `attack,aggregator,value`"
    )


def _rows(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The header and the rows below it, with their line numbers. Comments, blank rows and rules are left out."""
    uncommented = ("\n" if line.lstrip().startswith("#") else line for line in lines[start:])
    reader = csv.reader(uncommented, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [_tidy(cell) for cell in row]
            if "".join(cells).strip("-:") and not cells[0].startswith("#"):
                yield start + reader.line_num, cells
    except csv.Error as error:
        raise ConfigError(f"{path}, line {start + reader.line_num}: not valid CSV ({error})") from None


def _tidy(text: str) -> str:
    visible = (letter for letter in unicodedata.normalize("NFKC", text) if unicodedata.category(letter) != "Cf")
    return " ".join("".join(visible).replace("\x1a", "").replace("**", "").split())


def _name(heading: str) -> str:
    return re.sub("[- ]", "_", _tidy(heading).casefold())


def _column(path: Path, heading: str, axes: Collection[str]) -> str:
    name = _name(heading)
    require(name != "seed", f"{path} has a column `seed`; a figure is a mean over seeds, so remove it")
    if not name or name in _OWN_COLUMNS:
        return name
    if axis := next((axis for axis in axes if same_value(axis, heading)), None):
        return axis
    if is_setting(name):
        return name
    meant = nearest(name, [*_OWN_COLUMNS, *axes, *setting_hints()])
    known = ", ".join([*(axis for axis in axes if axis != "seed"), *_OWN_COLUMNS])
    mend = f"did you mean '{meant}'?" if meant else f"name a setting, or one of {known}"
    raise ConfigError(f"{path}: unknown column '{heading}'; {mend}")


def _by_column(columns: list[str], cells: list[str], delimiter: str) -> dict[str, str]:
    # pandas and R write row numbers as a first column without a name.
    stray = [c for i, c in enumerate(cells) if c and not any(columns[i : i + 1]) and (i or not c.isdigit())]
    mend = f"name the column, or put quotes round a value that holds {delimiter!r}"
    require(not stray, f"'{''.join(stray[:1])}' is in a column without a name; {mend}")
    return {name: "".join(cells[index : index + 1]) for index, name in enumerate(columns) if name}


def _figure(line: int, row: dict[str, str], axes: Collection[str]) -> Figure | None:
    place = tuple((column, _label(column, text)) for column, text in row.items() if column not in _OWN_COLUMNS)
    if row["value"].casefold() in _NO_FIGURE:
        return None
    for column, text in place:
        require(bool(text), f"{column} is empty; fill it in, or write `{ANY}` if the figure does not depend on it")
        # An axis may give its numbers labels, but a setting that is no axis has none.
        numeric = column not in axes and setting_hints().get(column) in (int, float) and text not in (WORST, ANY)
        require(not numeric or bool(_NUMBER.fullmatch(text)), f"{column} must be a number, not '{text}'")
    value, *spread = _PLUS_MINUS.split(row["value"], maxsplit=1)
    metric = _name(row.get("metric") or "acc").replace("accuracy", "acc")
    require(metric in METRICS, f"the metric cannot be '{metric}'; {suggest(metric, METRICS)}")
    error = _standard_error("".join(spread), row)
    return Figure(line, place, metric, _last(row), _percent("value", value), error, row.get("no_verdict", ""))


def _label(column: str, text: str) -> str:
    """A setting's value as a config would have it: `30%` and `0,3` are 0.3."""
    if text.casefold() in (WORST, ANY):
        return text.casefold()
    if is_setting(column) and (number := _NUMBER.fullmatch(text)):
        return f"{float(number[1].replace(',', '.')) / (100 if number[2] else 1):.12g}"
    return text


def _percent(column: str, text: str) -> float:
    number = _NUMBER.fullmatch(text.strip())
    percent = float(number[1].replace(",", ".")) if number else math.nan
    require(0 <= percent <= 100, f"{column} must be a percentage from 0 to 100, not '{text.strip()}'")
    return percent


def _standard_error(after_value: str, row: dict[str, str]) -> float | None:
    given = {name: row.get(name, "") for name in ("standard_error", "standard_deviation")} | {"±": after_value}
    errors = {name: _percent(name, text) for name, text in given.items() if text.casefold() not in _NO_FIGURE}
    require(len(errors) <= 1, f"the error is given twice, as {' and '.join(errors)}; keep one")
    if "standard_deviation" not in errors:
        return next(iter(errors.values()), None)
    seeds = re.fullmatch(r"([1-9]\d{0,5})(?:[.,]0+)?", row.get("seeds", ""))
    if not seeds:
        raise ConfigError("a standard_deviation needs the number of runs behind it, in a column `seeds`")
    return errors["standard_deviation"] / math.sqrt(int(seeds[1]))


def _last(row: dict[str, str]) -> int | None:
    statistic = (row.get("statistic") or "last").casefold()
    if found := re.fullmatch(r"last[ _]?([1-9]\d{0,6})?", statistic):
        return int(found[1] or 1)
    require(statistic == "best", f"statistic must be `last`, `best` or a count such as `last 5`, not '{statistic}'")
    return None
