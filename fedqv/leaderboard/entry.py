"""A rule's entry, and the small JSON record that holds it. docs/entering.md describes the format."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from fedqv._internal.files import write_text
from fedqv.core.errors import StoreError
from fedqv.leaderboard.track import Track

ENTRIES = Path(__file__).with_name("entries")


class Result(NamedTuple):
    """One run's figures. All but `ms` are percentages."""

    track: str
    case: str
    seed: int
    acc: float
    asr: float | None = None
    """None unless the attack has a trigger."""
    fpr: float | None = None
    """None if the rule gives no weights."""
    ms: float | None = None
    """The rule's time per round."""

    @property
    def score(self) -> float:
        """Neither a wrecked model nor a planted backdoor gets a high one.

        >>> Result("backdoor-1", "DBA", 0, acc=80, asr=25).score
        60.0
        """
        return self.acc * (1 - (self.asr or 0) / 100)


@dataclass(frozen=True)
class Entry:
    """A rule with its results on the tracks."""

    name: str
    aggregator: dict[str, Any]
    """The rule as a config gives it, with every argument."""
    digest: str
    """Of the rule's class, arguments and code."""
    needs: list[str]
    source: str
    """Where an outside rule's code is. Empty for a built-in one."""
    measured_with: dict[str, str]
    """The versions, the processor and the data's checksum."""
    results: tuple[Result, ...]

    @property
    def file_name(self) -> str:
        words = re.sub(r"[^a-z0-9]+", "-", self.name.lower()).strip("-")[:80]
        return f"{words or self.digest}.json"

    def on(self, track: Track) -> dict[tuple[str, int], Result]:
        """By case and seed. Results on another version of the track do not count."""
        return {(result.case, result.seed): result for result in self.results if result.track == track.id}

    def lacks_as_finalist(self, track: Track) -> set[tuple[str, int]]:
        """The cases and seeds that it has yet to run, were it among the track's best ten."""
        return track.runs(finalist=True) - self.on(track).keys()

    def with_results(self, more: Iterable[Result]) -> Self:
        """These take the place of any for the same runs."""
        return replace(self, results=tuple({result[:3]: result for result in (*self.results, *more)}.values()))

    def save(self, folder: Path) -> Path:
        """Write its record, with a line for each run."""
        described = [f' "{field.name}": {_json(getattr(self, field.name))}' for field in fields(self)[:-1]]
        runs = ",\n".join(f"  {_json(result._asdict())}" for result in self.results)
        write_text(
            file := folder / self.file_name, "{\n" + ",\n".join(described) + f',\n "results": [\n{runs}\n ]\n}}\n'
        )
        return file


def read_entry(file: Path) -> Entry:
    """The entry in a record."""
    try:
        record = json.loads(file.read_bytes())
        return Entry(**record | {"results": tuple(Result(**result) for result in record["results"])})
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise StoreError(f"{file} is not a record of the leaderboard ({error}); mend or remove it") from None


def recorded() -> list[Entry]:
    """The entries that are installed with the package."""
    return [read_entry(file) for file in sorted(ENTRIES.glob("*.json"))]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
