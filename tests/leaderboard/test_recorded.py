"""The board that is installed: its tracks are frozen, and its entries are whole and current."""

import subprocess
import sys
from argparse import Namespace

import pytest

from fedqv.aggregators import AGGREGATORS
from fedqv.config.grid import expand
from fedqv.config.needs import needs_of_rule
from fedqv.experiments.plan.recipe import digest, recipe
from fedqv.experiments.store.run import find_runs
from fedqv.leaderboard import board, entry
from fedqv.leaderboard.entry import recorded
from fedqv.leaderboard.measuring import carry_out, is_built_in, plans_on, result_of
from fedqv.leaderboard.ranking import rank
from fedqv.leaderboard.track import CLEAN, FINALISTS, TRACKS
from paper_figures.scripts.leaderboard import best_of
from reproduce import leaderboard as rivals
from tests.leaderboard.made_up import made_up

FROZEN = {"untargeted-1": "324554c3ff", "backdoor-1": "2c0df83d08"}
UNTARGETED = TRACKS["untargeted"]


def rule_on(track, aggregator):
    [cell] = expand([track.file], {"aggregator": aggregator, "case": CLEAN, "seed": 0})
    return cell.settings.aggregator


def test_no_track_has_changed_without_a_new_version():
    """A recipe also changes with an attack's `results_version` or a changed default."""
    found = {
        track.id: digest(
            [[cell.labels, recipe(cell.settings)] for cell in expand([track.file], {"aggregator": "FedAvg"})]
        )
        for track in TRACKS.values()
    }
    assert found == FROZEN


@pytest.mark.parametrize("each", recorded(), ids=lambda each: each.name)
def test_an_entry_is_whole_and_current(each):
    assert (entry.ENTRIES / each.file_name).exists()
    assert each.measured_with["data"] == recorded()[0].measured_with["data"]
    assert all(track.runs(finalist=False) <= each.on(track).keys() for track in TRACKS.values())
    assert all(0 <= figure <= 100 for result in each.results for figure in result[3:6] if figure is not None)
    if is_built_in(each.aggregator):
        rule = rule_on(UNTARGETED, each.aggregator)
        assert (each.digest, each.needs) == (digest(rule.identity()), needs_of_rule(rule)), "run `make leaderboard`"
        assert each.digest == digest(rule_on(UNTARGETED, rivals.RIVALS[each.name]).identity())
    else:
        assert each.source, "say where the rule's code is, with --source"


@pytest.mark.parametrize("name", TRACKS)
def test_the_best_ten_have_every_seed_and_the_stress_case(name):
    missing = {each.entry.name: each.entry.lacks_as_finalist(TRACKS[name]) for each in board(name)}
    assert [len(runs) for runs in missing.values()][:FINALISTS] == [0] * FINALISTS, "run `make leaderboard`"


def test_every_built_in_defence_that_suits_the_tracks_is_a_rival():
    entered = {name for rule in rivals.RIVALS.values() for name in rule_on(UNTARGETED, rule).names}
    unsuited = {"FedAvgM", "FedAdam", "FedYogi", "FixedWeights", "WorkerMomentum", "FLDetector", "BackdoorIndicator"}
    unsuited |= {"Clipping"}  # By itself it is NormClipping.
    assert entered == {name for name in AGGREGATORS if not name.startswith("Released")} - unsuited


@pytest.mark.full_data
@pytest.mark.parametrize(("name", "case"), [("untargeted", "MinMax"), ("backdoor", "Blended")])
def test_an_entry_is_recomputed(name, case, tmp_path):
    """Another processor rounds differently, and training makes that grow. Hence stable cases, and a tolerance."""
    track, [standing] = TRACKS[name], [each for each in board(name) if each.entry.name == "FLTrust"]
    settings = {"aggregator": standing.entry.aggregator, "case": case, "seed": 0}
    [(key, plan)] = plans_on(track, settings | {"out": tmp_path, "workers": 1}).items()
    carry_out([plan])
    found, kept = result_of(key, plan), standing.entry.on(track)[key[1:]]
    assert found.acc == pytest.approx(kept.acc, abs=1)
    assert (found.asr or 0, found.fpr) == pytest.approx((kept.asr or 0, kept.fpr), abs=4)


def test_the_board_is_printed_without_torch():
    program = "import sys; from fedqv.cli import main; assert not main(['leaderboard']) and 'torch' not in sys.modules"
    text = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", program], check=True, capture_output=True
    ).stdout.decode()
    assert all(text.count(f"  {each.name}  ") == len(TRACKS) for each in recorded())


def test_the_maintainers_command_runs_only_what_a_record_lacks(folder, small_board):
    shared = {"names": ["Median"], "dry_run": False, "workers": 1}
    rivals.run(Namespace(**shared, first_seed=True, out="first"))
    rivals.run(Namespace(**shared, first_seed=False, out="second"))
    [median] = recorded()
    assert all(median.on(track).keys() == track.runs(finalist=True) for track in TRACKS.values())
    assert [len(find_runs(folder / out)) for out in ("first", "second")] == [5, 9]


def test_the_advice_names_the_best_rival_beside_our_own_rule():
    scores = {"AuditedFedQV": 90, "GuardedFedQV": 85, "FedQV": 80, "Krum": 70}
    standings = rank([made_up(name, UNTARGETED, {"Trim": score}) for name, score in scores.items()], UNTARGETED)
    assert (best_of(standings), best_of(standings[2:])) == ("AuditedFedQV 90.0; FedQV 80.0", "FedQV 80.0")
