"""Rules at their limits: huge values, many parties and long updates."""

import copy

import pytest
import torch

from fedqv import aggregators as rules
from fedqv.aggregators._math import many
from fedqv.aggregators._math.matrix import squared_distances
from fedqv.aggregators.quadratic import audit
from fedqv.aggregators.robust import bulyan, dnc, foolsgold
from tests.aggregators.helpers import QUICK_RULES, close, noise, random_reports, reports_of

# Each with the most attackers among 11 parties that it is said to bear.
BREAKDOWN = {
    "Krum": (rules.Krum(f=4), 4),
    "MultiKrum": (rules.MultiKrum(f=4), 4),
    "Median": (rules.Median(), 5),
    "TrimmedMean": (rules.TrimmedMean(f=5), 5),
    "GeometricMedian": (rules.GeometricMedian(), 5),
    "Bulyan": (rules.Bulyan(f=2), 2),
    "NormClipping": (rules.NormClipping(), 5),
    "CenteredClipping": (rules.CenteredClipping(radius=1), 5),
    "CAF": (rules.CAF(f=5), 5),
    "WeakDP": (rules.WeakDP(), 5),
    "LASA": (rules.LASA(), 5),
    "SignGuard": (rules.SignGuard(), 5),
    "FLAME": (rules.FLAME(), 5),
    "FLTrust": (rules.FLTrust(), 10),
    "AuditedFedQV": (rules.AuditedFedQV(), 3),
    "NNM": (rules.NNM(rule=rules.Median(), f=5), 5),
    "ARC": (rules.ARC(rule=rules.Median(), f=5), 5),
    "Bucketing": (rules.Bucketing(rule=rules.Median()), 2),
}


@pytest.mark.parametrize("size", [1e6, 1e19, 1e38])
@pytest.mark.parametrize("alike", [True, False])
@pytest.mark.parametrize("name", BREAKDOWN)
def test_huge_updates_up_to_the_breakdown_point_do_not_come_through(name, alike, size):
    rule, most = BREAKDOWN[name]
    for attackers in range(1, most + 1):
        updates = 1 + 0.1 * noise(11, 20)
        updates[:attackers] = size * (1 if alike else noise(attackers, 20, seed=1).sign())
        outcome = copy.deepcopy(rule)(reports_of(updates, server_update=torch.ones(20)))
        assert outcome.update.abs().max() < 10


PAIRWISE = ["Krum", "MultiKrum", "Bulyan", "GeometricMedian", "FoolsGold", "DnC", "FLAME", "NNM", "AuditedFedQV"]


@pytest.mark.parametrize("name", PAIRWISE)
@pytest.mark.parametrize("seed", range(3))
def test_the_arithmetic_for_many_parties_agrees_with_that_for_a_few(monkeypatch, name, seed):
    reports = random_reports(count=90, columns=3000, seed=seed)
    reports.updates[:8] = 1e3 + 1e-3 * noise(8, 3000)
    reports.updates[20] = reports.updates[21]
    arguments = {"f": 10} if name in ("Krum", "MultiKrum", "Bulyan", "DnC", "NNM") else {}
    fast = getattr(rules, name)(**arguments)(reports)
    for module in many, audit, bulyan, dnc:
        monkeypatch.setattr(module, "MANY", 10**6)
    close(fast.update, getattr(rules, name)(**arguments)(reports).update, atol=1e-4)


def test_close_rows_far_from_the_origin_keep_their_distances():
    rows = 1e4 + 1e-2 * noise(40, 100)
    exact = (rows.double()[:, None] - rows.double()).square().sum(dim=2)
    torch.testing.assert_close(squared_distances(rows), exact, rtol=1e-9, atol=0)


def test_foolsgold_keeps_a_bounded_sum_and_nearly_the_same_weights(monkeypatch):
    updates = noise(6, 200_000) + torch.tensor([2, 2, 0.5, 0.5, 0, 0])[:, None] * noise(200_000, seed=1)
    reports, bounded, whole = reports_of(updates), rules.FoolsGold(), rules.FoolsGold()
    with monkeypatch.context() as patch:
        patch.setattr(foolsgold, "SKETCH_WIDTH", 10**9)
        exact = whole(reports).weights
    close(bounded(reports).weights, exact, atol=0.02)
    assert {len(total) for total in bounded.state_dict()["sums"].values()} == {65_536}

    resumed = rules.FoolsGold()
    resumed.load_state_dict(whole.state_dict())
    assert resumed(reports).weights.equal(bounded(reports).weights)


@pytest.mark.parametrize("name", rules.AGGREGATORS)
def test_only_the_papers_rules_let_one_party_set_the_statistics(name):
    variances = torch.ones(10, 1).index_fill_(0, torch.arange(0, 10, 3), 1e4)
    outcome = QUICK_RULES[name]()(random_reports(buffers=variances, server_update=noise(50)))
    exposed = name.startswith(("Released", "Fed")) or name in ("SqrtAvg", "FixedWeights")
    assert rules.AGGREGATORS[name]().averages_buffers is exposed
    assert outcome.empty or (outcome.buffers.item() > 1) == exposed
