"""Finding the published figures of each cell, and the settings in which the cell departs from the paper's."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fedqv.config.grid import Cell, Config, expand, read_source
from fedqv.config.parse import PARTS, is_setting, to_config
from fedqv.config.published.figures import ANY, PROTOCOL, WORST, Counterpart, Figure
from fedqv.config.published.reading import read_published
from fedqv.config.values.keys import dotted_keys
from fedqv.config.values.words import same_value
from fedqv.core.errors import ConfigError, require
from fedqv.experiments.plan.recipe import recipe

_NO_DEPARTURE = ("seed", "metrics")


def expand_with_figures(configs: Sequence[Config], overrides: Mapping[str, Any] | None = None) -> list[Cell]:
    """`expand`, where each cell also has its figures from the file that `published` names."""
    cells, sources = expand(configs, overrides), [*configs, overrides or {}]
    contents = [read_source(source) for source in sources]
    naming = [index for index, (content, _) in enumerate(contents) if "published" in content]
    if not naming:
        return cells
    content, source = contents[naming[-1]]
    if str(name := content["published"]).lower() == "none":
        return cells
    require(isinstance(name, str | Path) and name != "", f"published must name one CSV file, not {name!r}")
    # A flag may name the file, but the paper's setting is what the configs say, if there is one.
    last = min(naming[-1], len(configs) - 1) if any(source for _, source in contents) else naming[-1]
    own = [each for index, each in enumerate(sources) if index <= last or _is_protocol(contents[index][0])]
    matcher = _Matcher(Path(source).parent / Path(name).expanduser(), expand(own), cells)
    return [replace(cell, published=matcher.counterparts(_Located(cell))) for cell in cells]


def _is_protocol(config: Mapping[str, Any]) -> bool:
    return list(config) == ["grid"] and list(config["grid"] or ()) == [PROTOCOL]


class _Located:
    """A cell, with what a file's columns are compared to."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self.coordinates = {axis: text for axis, text in cell.coordinates.items() if axis != "seed"}

    @cached_property
    def values(self) -> dict[str, Any]:
        return dotted_keys("", to_config(self.cell.settings)) | self.cell.given | self.coordinates

    @cached_property
    def setting(self) -> dict[str, Any]:
        settings = self.cell.settings
        found = recipe(settings) | {"data.name": settings.data.name, "init_from": settings.init_from}
        return {key: value for key, value in found.items() if key not in _NO_DEPARTURE}

    def has(self, column: str, text: str) -> bool:
        return text in (WORST, ANY) or same_value(self.values.get(column), text)

    def is_plainly(self, key: str, text: str | None) -> bool:
        """Whether the setting has this value, and a class no arguments of its own."""
        if key in PARTS:
            part = getattr(self.cell.settings, key)
            return same_value(part.class_path, text) and not part.arguments
        return text is not None and same_value(self.values.get(key), text)

    def case(self, figure: Figure) -> str:
        return ", ".join(str(self.values.get(column)) for column, text in figure.place if text == WORST)

    def differences(self, other: "_Located") -> list[str]:
        return [key for key in self.setting | other.setting if self.setting.get(key) != other.setting.get(key)]


class _Matcher:
    """Compares the cells that will run with the paper's, which are those of the config before any later change."""

    def __init__(self, file: Path, papers: Sequence[Cell], cells: Sequence[Cell]) -> None:
        self.file = file
        self.papers = list({str(each.coordinates): each for each in map(_Located, papers)}.values())
        figures, self.note = read_published(file, [*dict.fromkeys([*papers[0].coordinates, *cells[0].coordinates])])
        # A column with one value throughout states the paper's setting, and does not pick a cell.
        self.stated = {
            column: text
            for column, text in set.intersection(*(set(figure.place) for figure in figures))
            if is_setting(column) and text != WORST and len({str(p.values.get(column)) for p in self.papers}) == 1
        }
        self.figures = [
            replace(f, place=tuple(each for each in f.place if each[0] not in self.stated)) for f in figures
        ]
        self.cells_of: dict[Figure, list[_Located]] = defaultdict(list)
        for paper in self.papers:
            for figure in self._figures_of(paper):
                self.cells_of[figure].append(paper)
        self._check()

    def counterparts(self, cell: _Located) -> tuple[Counterpart, ...]:
        twins = [paper for paper in self.papers if paper.coordinates.items() <= cell.coordinates.items()]
        # A trial on other data is still shown beside the figures that it stands in for.
        figures = self._figures_of(cell) or [figure for twin in twins for figure in self._figures_of(twin)]
        protocol = ", ".join(
            text if axis in cell.cell.labels or axis in PARTS else f"{axis}={text}"
            for axis, text in cell.coordinates.items()
            if axis in self._protocol_axes
        )
        found = []
        for figure in figures:
            papers = self.cells_of.get(figure, [])
            changed = min((cell.differences(paper) for paper in twins or papers or self.papers), key=len)
            if not papers:  # The flags have moved the cell onto another of the file's figures.
                changed = [key for key in changed if not cell.is_plainly(key, dict(figure.place).get(key))]
            changed += [column for column, text in self.stated.items() if not cell.has(column, text)]
            cases = len({paper.case(figure) for paper in papers}) or 1
            changes = tuple(sorted(set(changed)))
            found.append(Counterpart(self.file.name, figure, protocol, changes, cell.case(figure), cases, self.note))
        return tuple(found)

    def _figures_of(self, cell: _Located) -> list[Figure]:
        return [figure for figure in self.figures if all(cell.has(*each) for each in figure.place)]

    @cached_property
    def _protocol_axes(self) -> set[str]:
        """The axes along which several cells measure one figure."""
        values = defaultdict(set)
        for figure, papers in self.cells_of.items():
            for paper in papers:
                for axis, text in paper.coordinates.items():
                    values[axis, figure, paper.case(figure)].add(text)
        return {PROTOCOL, *(axis for (axis, *_), texts in values.items() if len(texts) > 1)}

    def _check(self) -> None:
        """A file may cover more than the grid, and a grid more than the file. Both at once suggest a slip."""
        matched = {paper for papers in self.cells_of.values() for paper in papers}
        bare = [paper for paper in self.papers if paper not in matched]
        spare = [figure for figure in self.figures if figure not in self.cells_of]
        if not (bare and spare):
            return
        figure, paper = max(
            ((figure, paper) for figure in spare[:100] for paper in bare[:100]),
            key=lambda pair: sum(pair[1].has(*each) for each in pair[0].place),
        )
        column, text = next(each for each in figure.place if not paper.has(*each))
        slip = f"line {figure.line} has {column} '{text}' where the nearest cell has '{paper.values.get(column)}'"
        if not matched:
            raise ConfigError(f"no figure in {self.file} belongs to a cell of the grid: {slip}")
        warnings.warn(f"{self.file} has no figure for {len(bare)} of the grid's cells: {slip}", stacklevel=1)
