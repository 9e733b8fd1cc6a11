"""Run what the built-in rules' entries lack, and add it to their records: python -m reproduce.leaderboard [RULE ...]"""

import argparse
import sys
from typing import Any

from fedqv.core.errors import FedQVError, require, suggest
from fedqv.leaderboard import entry as records
from fedqv.leaderboard.measuring import Entrant, Key, keys_of
from fedqv.leaderboard.ranking import rank
from fedqv.leaderboard.track import FINALISTS, OUT, TRACKS


def _around(outer: str, **arguments: Any) -> dict[str, Any]:
    return {"class_path": outer, "init_args": arguments}


AT_THEIR_DEFAULTS = """
    AuditedFedQV FedAvg FedQV Median TrimmedMean FLTrust FLAME FoolsGold RLR AlignIns SignGuard LASA GuardedFedQV Krum
    GeometricMedian DnC CAF Bulyan NormClipping CenteredClipping MultiMetrics WeakDP Zeno FLARE Reputation SqrtAvg
"""
RIVALS: dict[str, Any] = {name: name for name in AT_THEIR_DEFAULTS.split()} | {
    # n − f, as its paper has it. Our default is the FedQV authors' n − f − 2.
    "MultiKrum": _around("MultiKrum", keep=7),
    "NNM + TrimmedMean": _around("NNM", rule="TrimmedMean"),
    "ARC + TrimmedMean": _around("ARC", rule="TrimmedMean"),
    "Bucketing + Median": _around("Bucketing", rule="Median"),
    "AuditedFedQV + SignVeto": _around("SignVeto", rule="AuditedFedQV"),
    **{f"{rule} + FedQV": _around("FedQV", defence=rule) for rule in ("MultiKrum", "TrimmedMean", "Reputation")},
    # Last, as it takes an hour.
    "DeepSight": "DeepSight",
}


def complete(name: str, wanted: set[Key], options: argparse.Namespace) -> None:
    """The results of a rule whose code or arguments have changed are dropped."""
    entrant = Entrant({"aggregator": RIVALS[name], "out": options.out, "workers": options.workers})
    known = [result for each in records.recorded() if each.digest == entrant.digest for result in each.results]
    if missing := wanted - {result[:3] for result in known}:
        print(f"{name}: {len(missing)} runs to go", flush=True)
        if not options.dry_run:
            entrant.run(missing)
            entrant.entry(name).with_results(known).save(records.ENTRIES)


def run(options: argparse.Namespace) -> None:
    for name in options.names:
        require(name in RIVALS, f"'{name}' is no built-in entry; {suggest(name, RIVALS)}")
    names = options.names or list(RIVALS)
    for name in names:
        complete(name, {key for track in TRACKS.values() for key in keys_of(track, finalist=False)}, options)
    for track in [] if options.first_seed else TRACKS.values():
        for standing in rank(records.recorded(), track)[:FINALISTS]:
            if standing.entry.name in names:
                complete(standing.entry.name, keys_of(track, finalist=True), options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="rules, as the board names them; all by default")
    parser.add_argument("--first_seed", action="store_true", help="leave out the finalists' further runs")
    parser.add_argument("--dry_run", action="store_true", help="only count what is missing")
    parser.add_argument("--out", default=OUT, help="where the whole run folders go")
    parser.add_argument("--workers", type=int)
    try:
        run(parser.parse_args())
    except FedQVError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
