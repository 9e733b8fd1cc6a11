import math
import warnings
from dataclasses import replace

import pytest
import torch

from fedqv import Outcome
from fedqv.aggregators import Aggregator, FedAvg, FedQV, Median, MultiKrum, Reputation, TrimmedMean
from fedqv.core.errors import ConfigError, PluginError
from fedqv.core.reports import similarity_scores
from fedqv.voting import cast_votes
from tests.aggregators.helpers import close, random_reports, reports_of

SCORES, SIZES = [0, 0.25, 0.5, 0.875, 1], [100, 100, 200, 100, 50]
V1, V2 = 1.544764, 1.840189
BUDGETS = [0, 27.613706, 26.613706, 28.866469, 29]


def example(**changes):
    return reports_of(**{"updates": [50, 1, 2, 60, 70], "sizes": SIZES, "scores": SCORES} | changes)


def test_the_update_is_the_mean_weighted_by_votes():
    outcome = FedQV()(example())
    close(outcome.update, [(V1 + 2 * V2) / (V1 + V2)])
    close(outcome.details["vote"], [0, V1, V2, 0, 0])
    close(outcome.details["budget"], BUDGETS)


@pytest.mark.parametrize(
    "arguments",
    [{"theta": 0.3}, {"size_unit": "samples"}, {"charge": "credits"}, {"penalty": False}, {"credit_offset": 0}],
)
def test_each_argument_reaches_the_vote(arguments):
    reports = example()
    details, usual = FedQV(budget=7, **arguments)(reports).details, FedQV(budget=7)(reports).details
    ballot = cast_votes(reports.scores, reports.sizes, torch.full((5,), 7), **arguments)
    assert details["budget"].equal(ballot.budgets)
    assert details["vote"].equal(ballot.votes)
    assert not (ballot.budgets.equal(usual["budget"]) and ballot.votes.equal(usual["vote"]))


def test_budgets_follow_party_ids_however_large():
    ids, rule = [2**63 - 1, -(2**63), 2**63 - 2, 0, 5], FedQV()
    rule(example(parties=ids))
    outcome = rule(example(parties=[ids[4], ids[0], ids[2], 77, ids[1]], round=2))
    assert outcome.weights.tolist() == [0, 0, 1, 0, 0]
    close(outcome.details["budget"], [0, 0, 30 - 2 * V2**2, 28.866469, 26.613706], atol=1e-5)


def test_a_screened_party_is_not_charged_and_does_not_stretch_the_scale():
    rule = FedQV()
    outcome = rule(example(updates=[50, 1, 2, 60, 70, math.nan], sizes=[*SIZES, 1e6], scores=[*SCORES, -1]))
    close(outcome.details["budget"], [*BUDGETS, 30])
    close(outcome.details["vote"], [0, V1, V2, 0, 0, math.nan])
    close(rule(example(updates=[math.nan] * 5, round=2)).details["budget"], BUDGETS)


def test_when_nobody_votes_the_model_is_kept_or_the_mean_is_taken():
    reports = reports_of([1, 3], sizes=[1, 9], scores=[0.1, 0.9])
    kept, uniform = FedQV()(reports), FedQV(on_empty="uniform")(reports)
    assert (kept.empty, kept.update.item()) == (True, 0)
    assert (uniform.empty, uniform.update.item()) == (False, 2)


@pytest.mark.parametrize("similarity", ["cosine", "l2"])
def test_submitted_scores_ignore_what_parties_claim(similarity):
    reports = random_reports()
    truthful = replace(reports, scores=similarity_scores(reports.updates, reports.global_model, similarity))
    outcome = FedQV(score="submitted", similarity=similarity)(replace(reports, scores=torch.zeros(10)))
    assert outcome.weights.equal(FedQV(similarity=similarity)(truthful).weights)
    assert 0 < outcome.weights.count_nonzero() < 10


def test_identical_models_get_identical_votes():
    reports = random_reports(7, 1001)
    outcome = FedQV(score="submitted")(replace(reports, updates=reports.updates[[0] * 7], sizes=torch.ones(7)))
    assert outcome.details["scaled_score"].tolist() == [0.5] * 7


def test_a_refill_reaches_absent_parties_and_fully_screened_rounds_and_stops_at_the_start():
    rule = FedQV(refill=0.75)
    rule(example())
    rule(reports_of([1], parties=[9], round=2))
    close(rule(example(updates=[math.nan] * 5, round=3)).details["budget"], [1.5, 29.113706, 28.113706, 30, 30])
    rule(reports_of([1], parties=[9], round=4))
    close([rule.state_dict()["budgets"][party] for party in range(5)], [2.25, 29.863706, 28.863706, 30, 30])


def test_a_saved_state_does_not_change_with_later_rounds():
    rule = FedQV()
    rule(example())
    state = rule.state_dict()
    rule(example(round=2))
    close(list(state["budgets"].values()), BUDGETS)


def test_multi_krum_holds_the_whole_vote_among_those_it_keeps():
    reports = reports_of([1e3, 5, 1, 2, 6, 7, -1e3], sizes=[1e6, *SIZES, 1e6], scores=[-1, *SCORES, 0.5])
    outcome = FedQV(defence=MultiKrum(f=2, keep=5))(reports)
    close(outcome.details["vote"], [0, 0, V1, V2, 0, 0, 0])
    close(outcome.details["budget"], [30, *BUDGETS, 30])
    close(outcome.update, [(V1 + 2 * V2) / (V1 + V2)])
    uniform = FedQV(theta=0.5, on_empty="uniform", defence=MultiKrum(f=2, keep=5))(reports)
    close(uniform.weights, [0, *[0.2] * 5, 0])


def test_the_trimmed_mean_weights_what_survives_by_the_votes():
    # Of the voters 1 and 2, both survive in the first column, one in the second and neither in the third.
    updates = torch.tensor([[0, 1, 2, 3, 9], [0, 9, 2, 3, 4], [1, -9, 9, 2, 6]]).T
    close(FedQV(defence=TrimmedMean())(example(updates=updates)).update, [(V1 + 2 * V2) / (V1 + V2), 2, 3])
    assert FedQV(theta=0.5, defence=TrimmedMean())(example(updates=updates)).update.tolist() == [0, 0, 0]


def test_equal_values_at_the_cut_are_trimmed_by_party_id():
    reports = example(updates=[5, 1, 2, 1, 9])
    for order in ([0, 1, 2, 3, 4], [4, 3, 2, 1, 0]):
        close(FedQV(defence=TrimmedMean())(reports.select(torch.tensor(order))).update, [2])


def test_the_adaptive_budget_by_hand():
    # The last value is the one outlier, so the scaled reputations are 1, 1, 1, 1, 0.
    outcome = FedQV(defence=Reputation())(example(updates=[0, 1, 3, 4, 100]))
    votes = torch.tensor([1, V1**2 + 1, V2**2 + 2, 1, 0]).sqrt()
    close(outcome.details["vote"], votes)
    close(outcome.details["budget"], [0, 27.613706, 25.613706, 28.866469, 29])
    close(outcome.update, [(votes * torch.tensor([0, 1, 3, 4, 6.5])).sum() / votes.sum()])


def test_the_adaptive_budget_averages_the_rectified_models():
    outcome = FedQV(defence=Reputation(), min_reputation=0)(reports_of([0, 1, 3, 4, 100]))
    assert outcome.weights[4] > 0
    close(outcome.update, [(outcome.weights * torch.tensor([0, 1, 3, 4, 6.5])).sum()])


def test_under_three_parties_all_are_reputable_and_a_budget_may_pass_its_start():
    rule = FedQV(defence=Reputation(), penalty=False, refill=1)
    outcome = rule(reports_of([1, 2], sizes=[1, 3], scores=[0, 1]))
    assert outcome.details["reputation"].tolist() == [1, 1]
    close(outcome.details["budget"], [30.5, 29.5])
    rule(reports_of([1], parties=[9], round=2))
    assert [rule.state_dict()["budgets"][party] for party in (0, 1)] == [30.5, 30]


class Shortest(Reputation):
    def __init__(self):
        pass

    def assess(self, reports):
        reports.scores.zero_()
        return -reports.updates.norm(dim=1), reports.updates


def test_another_reputation_model_plugs_in_alone_and_under_the_vote():
    reports = example(updates=[0, 1, 2, 3, 4])
    details = FedQV(defence=Shortest())(reports).details
    close(details["reputation"], [1, 0.75, 0.5, 0.25, 0])
    close(details["scaled_score"], SCORES)
    close(Shortest()(reports).weights, [0.4, 0.3, 0.2, 0.1, 0])


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (torch.ones(5), r"must return \(reputations, updates\)"),
        ((torch.full((5,), math.nan), torch.ones(5, 1)), "not finite"),
        ((torch.ones(5), torch.ones(5)), r"the updates as a tensor of shape \(5, 1\)"),
    ],
)
def test_a_faulty_reputation_model_is_named(answer, message):
    class Faulty(Reputation):
        def assess(self, reports):
            return answer

    with pytest.raises(PluginError, match=rf"Faulty.assess \(\S*test_fedqv.py.*{message}"):
        FedQV(defence=Faulty())(example())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("theta", -0.1),
        ("theta", 0.51),
        ("theta", math.nan),
        ("budget", 0),
        ("budget", math.inf),
        ("refill", -1),
        ("credit_offset", -1),
        ("min_reputation", 2),
        ("size_unit", "mean"),
        ("charge", "vote"),
        ("on_empty", "skip"),
        ("score", "true"),
        ("similarity", "l1"),
        ("defence", "Median"),
    ],
)
def test_a_bad_argument_is_refused_by_name(name, value):
    with pytest.raises(ConfigError, match=rf"FedQV\.{name} "):
        FedQV(**{name: value})


@pytest.mark.parametrize(
    ("rule", "per_round", "message"),
    [
        (FedQV(theta=0.5), 10, "nobody will vote"),
        (FedQV(), 2, "raise per_round"),
        (FedQV(defence=MultiKrum()), 5, "keep"),
    ],
)
def test_settings_under_which_nobody_votes_are_warned_of(rule, per_round, message):
    with pytest.warns(UserWarning, match=message):
        rule.check(per_round)


def test_workable_settings_pass_quietly_and_the_defence_is_checked():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        FedQV().check(5)
        FedQV(defence=Reputation()).check(2)
    with pytest.raises(ConfigError, match="TrimmedMean with f = 5"):
        FedQV(defence=TrimmedMean(f=5)).check(10)


def test_any_rule_may_be_the_defence_and_aggregates_those_who_got_a_weight():
    reports = reports_of([-90, 1, 2, 7, 90], sizes=[1, 1, 1, 50, 1], scores=[0, 0.3, 0.5, 0.7, 1])
    plain, median, mean = (FedQV(defence=rule)(reports) for rule in (None, Median(), FedAvg()))
    assert median.update.tolist() == [2] and median.weights.equal(plain.weights)
    close(mean.update, plain.update)
    assert not FedQV(theta=0.5, defence=Median())(reports).update.any()


class PositiveVoters(Aggregator):
    def join_vote(self, reports, vote):
        weighing = vote(among=reports.updates[:, 0] > 0)
        return Outcome(weighing.weights.float() @ reports.updates, weighing.weights, weighing.details)


def test_a_users_defence_may_choose_the_voters():
    outcome = FedQV(defence=PositiveVoters())(reports_of([-9, 1, 2, 3], scores=[0.5, 0, 0.5, 1]))
    assert outcome.update.tolist() == [2] and outcome.details["budget"][0] == 30
