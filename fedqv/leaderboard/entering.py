"""The ways in: a new rule gets its rank, and a new attack meets the leading rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fedqv._internal.plugins.blame import blame
from fedqv._internal.plugins.rewinding import noting_changes, undoable
from fedqv.config.grid import expand
from fedqv.config.parse import is_setting, unknown_setting
from fedqv.config.values.keys import dotted_keys
from fedqv.core.errors import ConfigError, require
from fedqv.experiments.plan.recipe import WITHOUT_EFFECT, is_under, plugins_of
from fedqv.experiments.store.run import Run
from fedqv.leaderboard.entry import Entry, recorded
from fedqv.leaderboard.measuring import Entrant, carry_out, is_built_in, keys_of, name_of, plans_on, result_of
from fedqv.leaderboard.ranking import Standing, rank
from fedqv.leaderboard.tables import board_table, challenge_table, neighbours_table
from fedqv.leaderboard.track import FINALISTS, OUT, TRACKS, Track, tracks_named
from fedqv.reporting.render.tables import Table

LEADERS = 5
"""So many rules meet a new attack."""
QUICK = "This is a quick answer, from the first seed alone."

_OF_THE_ATTACKERS = ("attack", "attacker_epochs", "attacker_steps", "attacker_lr")


@dataclass(frozen=True)
class Placing:
    """Where a rule stands. Printing it gives the tables.

    Attributes:
        ranks: By track, its place, counted from 1.
        record: The file that a pull request adds to the board.
    """

    ranks: dict[str, int]
    record: Path
    tables: list[Table]
    conclusions: list[str]

    def __str__(self) -> str:
        return "\n".join([*(table.text() for table in self.tables), *self.conclusions])


@dataclass(frozen=True)
class Challenge:
    """What an attack did to the leading rules. Printing it gives the table.

    Attributes:
        beaten: The rules whose mean score it takes below their recorded worst.
    """

    beaten: list[str]
    table: Table
    conclusions: list[str]

    def __str__(self) -> str:
        return "\n".join([self.table.text(), *self.conclusions])


def rank_rule(
    aggregator: Any,
    *,
    track: str | None = None,
    quick: bool = False,
    name: str | None = None,
    source: str = "",
    force: bool = False,
    **settings: Any,
) -> Placing:
    """Run one rule on the tracks, as `fedqv-cli leaderboard --aggregator` does, and write its record and tables.

    Args:
        aggregator: A rule, as `fit` takes it: an object, a class, a name or a class path.
        track: `untargeted` or `backdoor`; by default both.
        quick: Stop after the first seed, even if the rule is among the best ten.
        name: What the board calls the rule. A recorded entry of the same name gives way to it.
        source: Where the rule's code is published, for the record.
        force: Redo runs that are finished.
        settings: The rule's arguments, `out`, `workers`, `data.root` and `wandb`. The tracks fix all others.
    """
    tracks = tracks_named(track)
    require(name is None or bool(name.strip()), "name is empty; give the rule's name, or leave it out")
    given = _allowed({"aggregator": aggregator, **settings}, ["aggregator"])
    entrant, entries = Entrant(given), recorded()
    name = name or next((each.name for each in entries if each.digest == entrant.digest), name_of(entrant.rule))
    rivals = [each for each in entries if each.name != name and each.digest != entrant.digest]

    first = {key for each in tracks for key in keys_of(each, finalist=False)}
    entrant.run(first, force)
    entry = entrant.entry(name, source)
    finals = [each for each in tracks if _place(entry, rank([*rivals, entry], each)) <= FINALISTS]
    if finals and not quick:
        entrant.run({key for each in finals for key in keys_of(each, finalist=True)} - first, force)
        entry = entrant.entry(name, source)
    return _placing(entry, rivals, tracks, quick, Path(given["out"]).expanduser())


def try_attack(
    attack: Any, *, track: str | None = None, quick: bool = False, force: bool = False, **settings: Any
) -> Challenge:
    """Run an attack against a track's best five built-in rules, as `fedqv-cli leaderboard --attack` does.

    Args:
        attack: An attack, as `fit` takes it: an object, a class, a name or a class path.
        track: By default `backdoor` for an attack that has a trigger, and else `untargeted`.
        quick: Use the first seed alone.
        force: Redo runs that are finished.
        settings: The attack's arguments, `attacker_epochs`, `attacker_steps`, `attacker_lr`, `out`, `workers`,
            `data.root` and `wandb`. The tracks fix all others.
    """
    given = _allowed({"attack": attack, **settings}, _OF_THE_ATTACKERS)
    case = {key: given.pop(key) for key in list(given) if key.partition(".")[0] in _OF_THE_ATTACKERS}
    name, has_trigger = _described(case)
    [chosen] = tracks_named(track or ("backdoor" if has_trigger else "untargeted"))
    places = [each for each in enumerate(rank(recorded(), chosen), 1) if is_built_in(each[1].entry.aggregator)]
    leaders = {place: replace(each, seeds=each.seeds[:1]) if quick else each for place, each in places[:LEADERS]}
    plans = {place: plans_on(chosen, given | _one_case(case, name, standing)) for place, standing in leaders.items()}
    carry_out([plan for each in plans.values() for plan in each.values()], force)

    # An attack that did nothing must not pass for one that was stopped.
    results = {
        place: [result_of(key, plan) for key, plan in each.items() if not Run(plan.folder).attack_never_began]
        for place, each in plans.items()
    }
    beaten = [
        standing.entry.name for place, standing in leaders.items() if standing.beyond_worst(results[place]).mean < 0
    ]
    table = challenge_table(name, leaders, results)
    table = replace(table, notes=[*table.notes, *[QUICK] * quick])
    files = table.save(Path(given["out"]).expanduser() / f"attack-{chosen.id}")
    count = f"{name} harms {len(beaten)} of these {len(leaders)} rules more than any attack of the track does."
    return Challenge(beaten, table, [count, f"The table is in {files[0]}, and beside it as CSV and LaTeX."])


def _allowed(settings: Mapping[str, Any], own: Sequence[str]) -> dict[str, Any]:
    """By dotted key. Any other would make the figures incomparable with the board's."""
    given = {"out": OUT} | dotted_keys("", settings)
    for key in given:
        if not (is_setting(key) or is_under(key, "grid")):
            raise ConfigError(unknown_setting(key))
        require(
            any(is_under(key, name) for name in (*own, *WITHOUT_EFFECT)),
            f"the leaderboard's tracks fix {key}; for another experiment, give a track's file to `fedqv-cli fit`, "
            f"as in --config {TRACKS['untargeted'].file}",
        )
    return given


def _described(case: Mapping[str, Any]) -> tuple[str, bool]:
    """The attack's name, and whether it has a trigger once it knows the tracks' images."""
    with noting_changes():
        [cell] = expand([case])
    require(cell.settings.attacked, "NoAttack attacks nobody; the board has each rule's accuracy without attack")
    with undoable(plugins_of(cell.settings)), blame(f"{cell.settings.attack.class_path}.check"):
        attack = cell.settings.attack.build()
        attack.check((1, 28, 28), 10)
    return name_of(cell.settings.attack), attack.trigger is not None


def _one_case(case: Mapping[str, Any], name: str, standing: Standing) -> dict[str, Any]:
    return {"aggregator": standing.entry.aggregator, "grid": {"case": {name: case}, "seed": list(standing.seeds)}}


def _place(entry: Entry, standings: Sequence[Standing]) -> int:
    return next(place for place, standing in enumerate(standings, 1) if standing.entry is entry)


def _placing(entry: Entry, rivals: Sequence[Entry], tracks: Sequence[Track], quick: bool, out: Path) -> Placing:
    ranks, tables, conclusions = {}, [], []
    for track in tracks:
        standings = rank([*rivals, entry], track)
        ranks[track.name] = place = _place(entry, standings)
        is_quick = quick and len(standings[place - 1].seeds) == 1
        both = {"board": board_table(standings, track, entry), "neighbours": neighbours_table(standings, place)}
        for kind, table in both.items():
            tables.append(replace(table, notes=[*table.notes, *[QUICK] * is_quick]))
            tables[-1].save(out / f"{kind}-{track.id}")
        more = " Without --quick, it gets all seeds there." * (place <= FINALISTS)
        conclusions.append(
            f"{entry.name} ranks {place} of {len(standings)} on the {track.name} track." + f" {QUICK}{more}" * is_quick
        )
    record = entry.save(out)
    conclusions.append(f"Its record is {record}. The tables are beside it, as Markdown, CSV and LaTeX.")
    return Placing(ranks, record, tables, conclusions)
