import shutil
from dataclasses import replace

import pytest

from fedqv import fit
from fedqv.aggregators import Median, TrimmedMean
from fedqv.data import DataSettings, load_dataset
from fedqv.experiments.store.run import find_runs
from fedqv.leaderboard import board, rank_rule, try_attack
from fedqv.leaderboard.entry import read_entry
from fedqv.leaderboard.track import CLEAN, STRESS, TRACKS
from tests.leaderboard.made_up import made_up

MINE = """
from fedqv import Aggregator, Attack
from fedqv.aggregators import AssumesAttackers


class Rule(AssumesAttackers):
    def aggregate(self, reports):
        assert self.f == 2
        return reports.updates.median(dim=0).values


class Broken(Aggregator):
    def aggregate(self, reports):
        assert reports.round < 2, "out of ideas"
        return reports.updates.mean(dim=0)


class Idle(Attack):
    pass
"""


@pytest.fixture
def mine(small_board, folder):
    (folder / "mine.py").write_text(MINE)


def record(folder, name, track, accuracy, rule="Median"):
    figures = dict.fromkeys(TRACKS[track].attacks, accuracy)
    made_up(name, TRACKS[track], figures, figures, rule=rule, data=load_dataset(DataSettings()).checksum).save(folder)


def test_a_users_rule_is_ranked_and_its_record_joins_the_board(cli, folder, small_board, mine):
    record(small_board, "Top", "untargeted", 100)
    record(small_board, "Bottom", "untargeted", 0)
    command = "leaderboard", "--aggregator", "mine.Rule", "--workers", 1, "--track"
    status, text, _ = cli(*command, "untargeted", "--quick")
    assert status == 0
    assert "mine.Rule(f=2) ranks 2 of 3 on the untargeted track. This is a quick answer" in text
    assert "less Top (rank 1)" in text
    assert "quick answer" in (folder / "runs/leaderboard/board-untargeted-1.tex").read_text()
    assert len(find_runs(folder / "runs")) == 3

    assert "quick" not in cli(*command, "untargeted")[1]
    assert cli(*command, "backdoor", "--quick", "--name", "Mine", "--source", "a paper")[0] == 0
    entry = read_entry(shutil.copy(folder / "runs/leaderboard/mine.json", small_board / "mine.json"))
    assert (entry.needs, entry.source) == (["single updates", "a count of attackers"], "a paper")
    assert entry.on(TRACKS["untargeted"]).keys() == TRACKS["untargeted"].runs(finalist=True)
    assert entry.on(TRACKS["backdoor"]).keys() == {(CLEAN, 0), ("Pixels", 0)}
    assert [each.entry.name for each in board("untargeted")] == ["Top", "Mine", "Bottom"]
    assert "Mine" in cli("leaderboard", "--track", "backdoor", "--by_attack")[1]


def test_the_figures_are_those_of_fit_and_every_case_but_the_stress_case_draws_the_same_parties(folder, small_board):
    entry = read_entry(rank_rule("MultiKrum", track="backdoor", workers=1).record)
    runs = fit(TRACKS["backdoor"].file, aggregator="MultiKrum", seed=1, workers=1)
    clean, attacked, stressed = (run.votes for run in runs)
    assert clean["party"].equals(attacked["party"])
    assert not clean["party"].equals(stressed["party"])
    result, metrics = entry.on(TRACKS["backdoor"])["Pixels", 1], runs[1].metrics
    shut_out = 100 * (attacked["weight"][attacked["malicious"] == 0] == 0).mean()
    assert result[3:6] == pytest.approx((metrics["acc"].mean(), metrics["asr"].mean(), shut_out), abs=0.005)


def test_a_rule_outside_the_best_ten_stops_after_the_first_seed(folder, small_board):
    for number in range(10):
        record(small_board, f"Rival {number}", "untargeted", 100)
    placing = rank_rule(Median(), track="untargeted", workers=1)
    assert placing.ranks == {"untargeted": 11}
    assert {run.config["seed"] for run in find_runs(folder / "runs")} == {0}
    assert STRESS not in {result.case for result in read_entry(placing.record).results}


def test_a_recorded_rule_takes_its_own_place_and_another_argument_makes_another_entry(small_board):
    shared = {"track": "untargeted", "quick": True, "workers": 1}
    replace(read_entry(rank_rule("TrimmedMean", **shared).record), name="Known").save(small_board)
    assert "Known ranks 1 of 1" in str(rank_rule(TrimmedMean(), **shared))
    assert " of 2 on" in rank_rule(TrimmedMean(f=1), **shared).conclusions[0]


def test_a_rule_that_fails_gets_no_rank_and_no_record(cli, folder, mine):
    status, text, errors = cli("leaderboard", "--aggregator", "mine.Broken", "--track", "untargeted", "--workers", 1)
    assert (status, text) == (1, "")
    assert "out of ideas" in errors.splitlines()[-1]
    assert not list(folder.glob("runs/leaderboard/*.json"))


def test_an_attack_meets_the_leading_built_in_rules_on_the_track_that_suits_it(small_board):
    record(small_board, "Outside", "backdoor", 100, rule="absent.Rule")
    record(small_board, "Strong", "backdoor", 99)
    record(small_board, "Weak", "backdoor", 0, rule="FedAvg")
    challenge = try_attack("Patch", workers=1, attacker_epochs=2, **{"attack.side": 5})
    assert challenge.beaten == ["Strong"]
    assert [row[:2] for row in challenge.table.rows] == [["2", "Strong"], ["3", "Weak"]]
    assert "Backdoor track, version 1: the leading rules under Patch(side=5)" in str(challenge)
    runs = find_runs(small_board.parent / "runs")
    assert sorted((run.config["seed"], run.config["attacker_epochs"]) for run in runs) == [(0, 2)] * 2 + [(1, 2)] * 2


def test_an_attack_that_never_began_beats_nobody_and_is_marked(cli, small_board, mine):
    record(small_board, "Strong", "untargeted", 100)
    status, text, _ = cli("leaderboard", "--attack", "mine.Idle", "--quick", "--workers", 1)
    assert status == 0
    assert all(words in text for words in ("never began", "harms 0 of", "quick answer"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--track backdor", "did you mean 'backdoor'"),
        ("--quick", "--quick is for an entry"),
        ("--aggregator Median --rounds 5", "the leaderboard's tracks fix rounds"),
        ("--aggregator Median --grid.seed [7]", "the leaderboard's tracks fix grid.seed"),
        ("--aggregator Median --attacker_epochs 9", "the leaderboard's tracks fix attacker_epochs"),
        ("--aggregator Median --workres 1", "did you mean 'workers'"),
        ("--aggregator Median --attack IPM", "either --aggregator"),
        ("--aggregator.f 2", "either --aggregator"),
        ("--aggregator Medain", "did you mean 'Median'"),
        ("--aggregator FLDetector", "needs every party in every round"),
        ("--attack IPM --malicious 0.6", "the leaderboard's tracks fix malicious"),
        ("--attack IPM --name Mine", "for a rule's record"),
        ("--attack NoAttack", "attacks nobody"),
    ],
)
def test_bad_input_is_refused_before_any_training(cli, folder, small_board, arguments, cause):
    status, text, errors = cli("leaderboard", *arguments.split())
    assert (status, text, len(errors.splitlines())) == (2, "", 1)
    assert cause in errors
    assert not (folder / "runs").exists()


def test_other_data_than_the_boards_is_refused(cli, small_board):
    made_up("Rival", TRACKS["untargeted"], {}, data="another checksum").save(small_board)
    assert "not the one that the board was measured on" in cli("leaderboard", "--aggregator", "Median")[2]
