"""The order of the entries on a track."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median

from fedqv.leaderboard.entry import Entry, Result, recorded
from fedqv.leaderboard.track import CLEAN, FINALISTS, STRESS, Track, tracks_named
from fedqv.reporting.compare.statistics import Difference, Summary, paired_difference, summarize


@dataclass(frozen=True)
class Standing:
    """A rule's figures on a track.

    Attributes:
        entry: The rule's record. `entry.name` is its name on the board, and `entry.results` has every run.
        seeds: The seeds that its place rests on.
    """

    entry: Entry
    track: Track
    seeds: tuple[int, ...]

    @property
    def worst(self) -> Summary:
        """What it is ranked by: the `mean` and `standard_error` over the seeds, under its worst attack."""
        return self.summary(self.worst_attack)

    @cached_property
    def worst_attack(self) -> str:
        """The attack with the lowest mean score."""
        return min(self.track.attacks, key=lambda attack: self.summary(attack).mean)

    @property
    def mean(self) -> float:
        """The mean score over the attacks, which breaks ties."""
        return fmean(self.summary(attack).mean for attack in self.track.attacks)

    @property
    def false_positive_rate(self) -> float | None:
        """The percentage of honest updates that get no weight. None for a rule that gives no weights."""
        rates = [result.fpr for result in self._ranked_runs if result.fpr is not None]
        return fmean(rates) if rates else None

    @property
    def milliseconds(self) -> float | None:
        """The rule's time per round, in its median run with the first seed."""
        # Only the finalists have further seeds, and those may be from another machine than the rest of the board.
        times = [result.ms for result in self._ranked_runs if result.seed == self.seeds[0] and result.ms is not None]
        return median(times) if times else None

    def runs(self, case: str) -> list[Result]:
        return [self._results[case, seed] for seed in self.seeds if (case, seed) in self._results]

    def scores(self, case: str) -> dict[int, float]:
        return {result.seed: result.score for result in self.runs(case)}

    def summary(self, case: str) -> Summary:
        return summarize(self.scores(case).values())

    def beyond_worst(self, results: Iterable[Result]) -> Difference:
        """These runs' scores less those under its worst attack, seed by seed."""
        return paired_difference({result.seed: result.score for result in results}, self.scores(self.worst_attack))

    @cached_property
    def _results(self) -> dict[tuple[str, int], Result]:
        return self.entry.on(self.track)

    @property
    def _ranked_runs(self) -> list[Result]:
        return [result for case in (CLEAN, *self.track.attacks) for result in self.runs(case)]


def board(track: str) -> list[Standing]:
    """The recorded rules on a track, from the best. It trains nothing.

    Args:
        track: `untargeted` or `backdoor`.
    """
    return rank(recorded(), *tracks_named(track))


def rank(entries: Iterable[Entry], track: Track) -> list[Standing]:
    """The first seed picks the finalists. They are then ordered by all the seeds that they share.

    A rule is thus never compared with another on different seeds.
    """
    first = track.seeds[:1]
    ranked = _ordered(Standing(entry, track, first) for entry in entries if first[0] in whole_seeds([entry], track))
    finalists = [standing.entry for standing in ranked[:FINALISTS]]
    shared = whole_seeds(finalists, track)
    return _ordered(Standing(entry, track, shared) for entry in finalists) + ranked[FINALISTS:]


def whole_seeds(entries: Iterable[Entry], track: Track) -> tuple[int, ...]:
    """The seeds on which every one of the entries has all the cases but the stress case."""
    missing = [entry.lacks_as_finalist(track) for entry in entries]
    lacking = {seed for runs in missing for case, seed in runs if case != STRESS}
    return tuple(seed for seed in track.seeds if seed not in lacking)


def _ordered(standings: Iterable[Standing]) -> list[Standing]:
    return sorted(standings, key=lambda standing: (-standing.worst.mean, -standing.mean, standing.entry.name))
