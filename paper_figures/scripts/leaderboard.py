"""The leaderboard's tables, and its best rules by threat and by what the server has."""

from collections.abc import Sequence

from fedqv.leaderboard import Standing, board
from fedqv.leaderboard.entry import recorded
from fedqv.leaderboard.tables import attacks_table, board_table
from fedqv.leaderboard.track import FINALISTS, TRACKS
from fedqv.reporting.render.tables import Table
from reproduce.leaderboard import RIVALS

SERVERS = {
    "Only the sum of the updates": set(),
    "Single updates": {"single updates"},
    "Those, and the count of attackers": {"single updates", "a count of attackers"},
    "Those, and 200 clean samples": {"single updates", "a count of attackers", "server data"},
}
OUR_OWN = ("AuditedFedQV", "GuardedFedQV", "SignVeto")


def page_tables() -> dict[str, Table | str]:
    tables: dict[str, Table | str] = {"board_coverage": coverage(), "choices": choices()}
    for name, track in TRACKS.items():
        standings = board(name)
        tables |= {f"board_{name}": board_table(standings, track), f"attacks_{name}": attacks_table(standings, track)}
    return tables


def coverage() -> str:
    entries = recorded()
    sentences = [f"The board has {len(entries)} rules."]
    if missing := [name for name in RIVALS if name not in {entry.name for entry in entries}]:
        sentences.append(f"These have not been run yet: {', '.join(f'`{name}`' for name in missing)}.")
    for name, track in TRACKS.items():
        if any(each.entry.lacks_as_finalist(track) for each in board(name)[:FINALISTS]):
            sentences.append(f"The best ten of the {name} track still lack further seeds or the stress case.")
    return " ".join(sentences)


def choices() -> Table:
    boards = [board(name) for name in TRACKS]
    rows = [
        [server, *(best_of([each for each in standings if set(each.entry.needs) <= means]) for standings in boards)]
        for server, means in SERVERS.items()
    ]
    return Table(["The server has", "Untargeted attacks", "Backdoors"], rows, name_columns=3)


def best_of(standings: Sequence[Standing]) -> str:
    """The best rule, and also the best of other people's if that is one of ours."""
    rivals = [each for each in standings if not any(own in each.entry.name for own in OUR_OWN)]
    named = {each.entry.name: each.worst.mean for each in (*standings[:1], *rivals[:1])}
    return "; ".join(f"{name} {score:.1f}" for name, score in named.items())
