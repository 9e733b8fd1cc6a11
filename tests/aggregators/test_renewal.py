import math
import warnings

import pytest

from fedqv.aggregators import NNM, AuditedFedQV, Bucketing, FedAvgM, FedQV, Median, MultiKrum, Turnout
from fedqv.aggregators.wrappers.base import share_turnout
from fedqv.privacy import secure
from fedqv.privacy.settings import PrivacySettings
from tests.aggregators.helpers import close, noise, random_reports, reports_of

CREDIT = 1 + math.log(2)


def told(rule, parties=3, per_round=3):
    share_turnout(rule, Turnout(parties, per_round))
    return rule


def vote(rule, round, scores=(0, 0.5, 1)):
    return rule(reports_of([1, 2, 3], scores=scores, round=round)).details["budget"]


@pytest.mark.parametrize(
    ("parties", "per_round", "period"), [(100, 10, 100), (10, 10, 10), (100, 30, 34), (100, 5, 100), (5, 5, 5)]
)
def test_the_period_by_hand(parties, per_round, period):
    assert Turnout(parties, per_round).budget_period == period


@pytest.mark.parametrize(
    ("arguments", "turns"),
    [
        ({}, [1, 2, 3, 1, 2, 3, 1]),
        ({"renew_every": 2}, [1, 2, 1, 2, 1, 2, 1]),
        ({"refill": 0}, [1, 2, 3, 4, 5, 6, 7]),
    ],
)
def test_budgets_by_hand(arguments, turns):
    rule = told(FedQV(**arguments))
    for round, paid in enumerate(turns, 1):
        close(vote(rule, round), [0, 30 - paid * CREDIT, 30 - paid])


def test_a_renewal_is_not_missed_in_a_round_without_reports_or_across_a_resume():
    rule, resumed = told(FedQV()), told(FedQV())
    vote(rule, 3)
    close(vote(rule, 4, scores=[math.nan] * 3), [30] * 3)
    resumed.load_state_dict(rule.state_dict())
    close(vote(resumed, 5, scores=(0.5, 0, 1)), [30 - CREDIT, 0, 29])


def encrypted():
    pytest.importorskip("tenseal")
    return secure(FedQV(), PrivacySettings(encrypted=True, min_voters=1))


@pytest.mark.parametrize(
    "make",
    [
        FedQV,
        lambda: FedQV(defence=MultiKrum()),
        lambda: FedQV(defence=Median()),
        lambda: FedAvgM(FedQV()),
        lambda: NNM(rule=FedQV()),
        lambda: Bucketing(rule=FedQV()),
        encrypted,
    ],
)
def test_the_vote_goes_on_when_every_party_is_in_every_round(make):
    rule = told(make(), 12, 12)
    empty = [rule(random_reports(12, 5, seed=round, round=round)).empty for round in range(1, 61)]
    assert sum(empty[-20:]) <= 5


def test_the_audited_vote_needs_no_renewal():
    rule = AuditedFedQV()
    assert not any(rule(reports_of(noise(10, 500, seed=round), round=round)).empty for round in range(1, 61))


@pytest.mark.parametrize(
    ("rule", "per_round", "advice"),
    [
        (FedQV(), 3, "raise per_round"),
        (FedQV(), 4, "raise per_round"),
        (FedQV(defence=MultiKrum(f=1)), 7, "keep more"),
        (FedQV(), 5, None),
        (FedQV(on_empty="uniform"), 3, None),
    ],
)
def test_a_round_that_is_too_small_is_warned_of(rule, per_round, advice):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rule.check(per_round)
    assert [advice in str(each.message) for each in caught] == [True] * (advice is not None)
