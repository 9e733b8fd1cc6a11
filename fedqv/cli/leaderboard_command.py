"""fedqv-cli leaderboard"""

from collections.abc import Sequence
from typing import Any

from jsonargparse import ArgumentParser

from fedqv import leaderboard
from fedqv._internal.startup import quick_import
from fedqv.cli.parsing import command_parser, parse
from fedqv.core.errors import require
from fedqv.leaderboard.tables import attacks_table, board_table
from fedqv.leaderboard.track import OUT, TRACKS, tracks_named

_SWITCHES = ("quick", "force", "by_attack")
_OPTIONS = ("track", "name", "source")


def run(arguments: Sequence[str]) -> None:
    """Print the recorded board, or enter a rule or an attack."""
    if {"-h", "--help"} & set(arguments):
        _parser_for_help().print_help()
    elif any(word.startswith(("--aggregator", "--attack")) for word in arguments):
        own, settings = quick_import("fedqv.cli.flags").split_flags(arguments, _SWITCHES, _OPTIONS)
        _enter(parse(_parser(), own), settings)
    else:
        _show(parse(_parser(), arguments))


def _show(options: Any) -> None:
    for flag in "quick", "force", "name", "source":
        require(not options[flag], f"--{flag} is for an entry; add --aggregator mine.Rule")
    draw = attacks_table if options.by_attack else board_table
    print("\n".join(draw(leaderboard.board(track.name), track).text() for track in tracks_named(options.track)), end="")


def _enter(options: Any, settings: dict[str, Any]) -> None:
    require(not options.by_attack, "--by_attack is for the recorded board; an entry's tables have each attack anyway")
    require(
        ("aggregator" in settings) != ("attack" in settings),
        "give either --aggregator, to rank a rule, or --attack, to try it on the leading rules",
    )
    shared = {"track": options.track, "quick": options.quick, "force": options.force}
    if "attack" in settings:
        require(not (options.name or options.source), "--name and --source are for a rule's record, not for --attack")
        print(leaderboard.try_attack(**shared, **settings))
    else:
        print(leaderboard.rank_rule(**shared, name=options.name, source=options.source or "", **settings))


def _parser() -> ArgumentParser:
    parser = command_parser(
        "leaderboard",
        "Print the recorded board, rank your rule on it, or try your attack on its leading rules.",
        usage="%(prog)s [--track NAME] [--by_attack | --aggregator RULE | --attack ATTACK] [--quick]",
    )
    parser.add_argument("--track", metavar="NAME", help=f"Only one of {' and '.join(TRACKS)}.")
    parser.add_argument("--by_attack", action="store_true", help="Show the recorded figures under each attack.")
    parser.add_argument("--quick", action="store_true", help="Run the first seed alone.")
    parser.add_argument("--name", help="What the board calls your rule.")
    parser.add_argument("--source", metavar="URL", help="Where your rule's code is published, for its record.")
    parser.add_argument("--force", action="store_true", help="Redo runs that are finished.")
    return parser


def _parser_for_help() -> ArgumentParser:
    parser = _parser()
    for part, purpose in {"aggregator": "to rank", "attack": "to try on the leading rules"}.items():
        text = f"A name or your own file.Class {purpose}; its arguments are --{part}.NAME VALUE."
        parser.add_argument(f"--{part}", help=text)
    parser.add_argument("--out", default=OUT, help="The folder for the runs, the record and the tables.")
    parser.add_argument("--workers", help="Processes; by default the cores.")
    parser.add_argument("--data.root", help="Where Fashion-MNIST is, or is downloaded to.")
    return parser
