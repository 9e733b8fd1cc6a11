"""Entries with figures that a test chooses."""

from fedqv.leaderboard.entry import Entry, Result
from fedqv.leaderboard.track import CLEAN, STRESS


def made_up(name, track, *seeds, rule="Median", data=""):
    """For each seed a mapping from cases to an accuracy, or to (accuracy, ASR). The others get 99."""
    results = tuple(
        Result(track.id, case, seed, *(figure if isinstance(figure := figures.get(case, 99), tuple) else [figure]))
        for seed, figures in enumerate(seeds)
        for case in (CLEAN, *track.attacks, *[STRESS] * (STRESS in figures))
    )
    return Entry(name, {"class_path": rule, "init_args": {}}, name, [], "", {"data": data}, results)
