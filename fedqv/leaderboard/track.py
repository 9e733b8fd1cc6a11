"""The tracks. Each is an ordinary config in tracks/, with a `case` for each column of its table."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from fedqv.core.errors import require, suggest

OUT = "runs/leaderboard"
CLEAN, STRESS = "No attack", "Stress"
"""The cases that play no part in the ranking."""
FINALISTS = 10
"""So many of the best on the first seed get all seeds, and the stress case."""
LAST_EVALUATIONS = 5
"""A run's figures are means over so many."""


@dataclass(frozen=True)
class Track:
    """One version of a track."""

    file: Path
    measure: str
    """What it ranks by, in words."""

    @property
    def id(self) -> str:
        """Its name and its version, such as `backdoor-1`."""
        return self.file.stem

    @property
    def name(self) -> str:
        return self.id.rpartition("-")[0]

    @property
    def title(self) -> str:
        return f"{self.name.capitalize()} track, version {self.id.rpartition('-')[2]}"

    @property
    def seeds(self) -> tuple[int, ...]:
        return tuple(self._grid["seed"])

    @property
    def attacks(self) -> list[str]:
        """The cases that decide the ranking."""
        return [case for case in self._grid["case"] if case not in (CLEAN, STRESS)]

    def runs(self, finalist: bool) -> set[tuple[str, int]]:
        """The cases and seeds that an entry needs."""
        if finalist:
            return {(case, seed) for case in self._grid["case"] for seed in self.seeds}
        return {(case, self.seeds[0]) for case in (CLEAN, *self.attacks)}

    @cached_property
    def _grid(self) -> dict[str, Any]:
        return yaml.safe_load(self.file.read_text(encoding="utf-8"))["grid"]


_FOLDER = Path(__file__).with_name("tracks")
TRACKS = {
    "untargeted": Track(_FOLDER / "untargeted-1.yaml", "accuracy"),
    "backdoor": Track(_FOLDER / "backdoor-1.yaml", "accuracy × (1 − ASR)"),
}


def tracks_named(name: str | None) -> list[Track]:
    """That track, or without a name all of them."""
    if name is None:
        return list(TRACKS.values())
    require(name.lower() in TRACKS, f"there is no track '{name}'; {suggest(name, TRACKS)}")
    return [TRACKS[name.lower()]]
