import math
import pickle
import sys

import numpy as np
import pytest
import torch

from fedqv.aggregators import NNM, FedAvg, FedQV, FixedWeights, Median, MultiKrum, SqrtAvg, Weighing, WeightedMean
from fedqv.core.errors import ConfigError
from fedqv.privacy import PrivacySettings, secure
from fedqv.privacy.ckks import LIMIT, PartySide, ServerSide
from fedqv.testing import check_aggregator
from tests.aggregators.helpers import close, noise, random_reports, reports_of

tenseal = pytest.importorskip("tenseal")


def encrypted(rule, **settings):
    return secure(rule, PrivacySettings(encrypted=True, **settings))


def test_without_encryption_the_rule_is_returned_as_it_is():
    rule = Median()
    assert secure(rule, PrivacySettings(clip=1)) is rule


@pytest.mark.parametrize("make", [FedQV, FedAvg, SqrtAvg])
def test_the_result_is_that_of_the_plain_rule_over_rounds(make):
    plain, hidden = make(), encrypted(make(), min_voters=1)
    for round in (1, 2):
        reports = random_reports(6, 4200, seed=round, round=round, buffers=10 * noise(6, 7))
        reports.updates[0, 0] = math.nan
        expected, outcome = plain(reports), hidden(reports)
        assert not outcome.empty
        close(outcome.update, expected.update, atol=1e-5)
        close(outcome.buffers, expected.buffers, atol=1e-5)
        assert outcome.weights.equal(expected.weights)
        torch.testing.assert_close(outcome.details, expected.details, equal_nan=True)
    assert hidden.state_dict() == plain.state_dict()


def test_it_keeps_the_aggregator_contract():
    check_aggregator(encrypted(FedQV(), min_voters=1), per_round=4)


def test_the_server_cannot_decrypt_and_refuses_the_key():
    parties = PartySide()
    server = ServerSide(parties.public_context())
    (block,) = parties.encrypt(np.array([1.0, 2.0]))
    with pytest.raises(ValueError, match="secret"):
        tenseal.ckks_vector_from(server.context, block).decrypt()
    with pytest.raises(ValueError, match="must not be given the secret key"):
        ServerSide(parties._context.serialize(save_secret_key=True))


def test_everyone_sends_and_only_the_sum_is_decrypted(monkeypatch):
    sent, opened, encrypt, decrypt = [], [], PartySide.encrypt, PartySide.decrypt
    monkeypatch.setattr(PartySide, "encrypt", lambda side, values: sent.append(encrypt(side, values)) or sent[-1])
    monkeypatch.setattr(PartySide, "decrypt", lambda side, blocks: opened.append(blocks) or decrypt(side, blocks))
    rule = encrypted(FixedWeights([1, 1, 2, 0]))
    close(rule(reports_of([1, 3, 4, 50])).update, [3])
    assert (len(sent), len(opened)) == (4, 1)
    assert opened[0] not in sent
    costs = rule.metrics()
    assert costs["upload_bytes"] == sum(len(block) for blocks in sent for block in blocks)
    assert costs["download_bytes"] == len(opened[0][0])
    assert {"encrypt_seconds", "server_seconds", "decrypt_seconds"} < costs.keys()


def test_a_round_with_too_few_voters_is_never_decrypted_but_is_paid_for(monkeypatch):
    monkeypatch.delattr(PartySide, "decrypt")
    reports, rule = reports_of([1, 2, 3, 4], scores=[0, 0.4, 0.6, 1]), encrypted(FedQV())
    outcome = rule(reports)
    assert outcome.empty
    assert outcome.details["budget"].equal(FedQV()(reports).details["budget"])
    assert (rule.metrics()["too_few_voters"], rule.metrics()["download_bytes"]) == (1, 0)
    rule(reports_of([math.nan], round=2))
    assert not any(rule.metrics().values())


def test_a_weight_too_small_to_encode_counts_as_no_vote():
    reports = reports_of([1, 2, 3], sizes=[1e30, 1, 1])
    assert encrypted(FedAvg())(reports).empty
    close(encrypted(FedAvg(), min_voters=1)(reports).update, [1])


def test_values_up_to_the_limit_are_summed_and_larger_ones_are_screened():
    updates = torch.tensor([LIMIT, LIMIT, 1e30])[:, None].repeat(1, 4096)
    outcome = encrypted(FedAvg(), min_voters=2)(reports_of(updates))
    assert outcome.details["screened"].tolist() == [0, 0, 1]
    close(outcome.update, updates[0], atol=1e-5)


def test_a_copy_carries_the_budgets_and_no_key():
    rule = encrypted(FedQV(similarity="l2"), min_voters=1)
    rule(reports_of([1, 2, 3], scores=[-1, -2, -3]))
    assert len(saved := pickle.dumps(rule)) < 2000
    assert pickle.loads(saved).state_dict()["budgets"] == pytest.approx({0: 29, 1: 29 - math.log(2), 2: 0})


def test_a_users_weighted_mean_runs_encrypted():
    class ByScore(WeightedMean):
        def weigh(self, claims):
            return Weighing(claims.scores)

    close(encrypted(ByScore())(reports_of([0, 4, 8], scores=[0.5, 0.25, 0.25])).update, [3])


class OwnAverage(FedAvg):
    def aggregate(self, reports):
        return reports.updates[0]


class OwnVote(FedQV):
    def aggregate(self, reports):
        return reports.updates[0]


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (Median(), "Median must see them"),
        (NNM(rule=FedAvg()), "NNM must see them"),
        (FedQV(defence=MultiKrum()), "its defence MultiKrum"),
        (FedQV(score="submitted"), "score=submitted"),
        (OwnAverage(), "aggregate method of its own"),
        (OwnVote(), "aggregate method of its own"),
    ],
)
def test_a_rule_that_must_see_updates_is_refused_with_the_reason(rule, reason):
    with pytest.raises(ConfigError, match=reason):
        encrypted(rule)


def test_a_minimum_that_no_round_can_reach_is_refused_and_the_rule_is_checked():
    with pytest.raises(ConfigError, match=r"privacy\.min_voters is 3 but per_round is 2"):
        encrypted(FedAvg()).check(2)
    with pytest.warns(UserWarning, match="nobody will vote"):
        encrypted(FedQV(theta=0.5)).check(10)


@pytest.mark.parametrize("per_round", [3, 4])
def test_the_vote_is_warned_of_when_its_margins_leave_too_few(per_round):
    with pytest.warns(UserWarning, match=f"at most {per_round - 2} of {per_round}"):
        encrypted(FedQV()).check(per_round)


def test_a_missing_tenseal_is_one_line_with_the_mend(monkeypatch):
    monkeypatch.setitem(sys.modules, "tenseal", None)
    with pytest.raises(ConfigError, match=r"fedqv\[secure\]"):
        encrypted(FedQV())
