"""Hand-worked cases of the defences by signs, by running the models and by history, and of the optimisers."""

import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics.pairwise import rbf_kernel
from torch import nn

from fedqv import aggregators as rules
from fedqv.aggregators.inspecting.flare import discrepancies
from fedqv.aggregators.robust.multi_metrics import whitened_lengths
from fedqv.aggregators.robust.signguard import _largest_cluster
from fedqv.aggregators.wrappers.fldetector import hessian_product, higher_cluster
from fedqv.core.errors import ConfigError
from fedqv.core.randomness import seeded_torch
from fedqv.core.samples import Samples
from fedqv.models.flat import flatten, write
from fedqv.testing import toy_models
from tests.aggregators.helpers import close, noise, random_reports, reports_of


def on_model(model, updates, x, y):
    server = rules.Server(lambda: copy.deepcopy(model), lambda: Samples(x, y))
    layers = tuple(each.numel() for each in model.parameters())
    return reports_of(updates, global_model=flatten(model).parameters, server=server, layers=layers)


def test_rlr_weighs_by_size_but_counts_signs_by_party():
    close(rules.RLR(2)(reports_of([[4, 4], [1, -1], [1, 0]], sizes=[2, 1, 1])).update, [2.5, -1.75])


def test_weak_dp_adds_one_draw_to_the_clipped_mean():
    reports = random_reports(columns=20_000)
    added = rules.WeakDP(1, 0.5)(reports).update - rules.NormClipping(1)(reports).update
    assert (added.mean().item(), added.std().item()) == pytest.approx((0, 0.5), abs=0.01)
    assert not rules.WeakDP()(replace(reports, round=2)).update.equal(rules.WeakDP()(reports).update)


def test_multi_metrics_ignores_a_features_unit_and_keeps_three_in_ten():
    features = noise(10, 3, dtype=torch.float64).abs()
    close(whitened_lengths(features * torch.tensor([1e9, 1, 1e-9])), whitened_lengths(features))
    assert rules.MultiMetrics()(random_reports()).weights.count_nonzero() == 3


def test_alignins_looks_at_the_signs_of_the_largest_coordinates_alone():
    # The model is (1, 1, 0) and the cosines are equal. The majority's sign in the last coordinate is +.
    updates, model = [[1, 1, 5]] * 4 + [[1, 1, -5]], torch.tensor([1.0, 1, 0])
    outcome = rules.AlignIns(share=0.34)(reports_of(updates, global_model=model))
    assert outcome.details["agreement"].tolist() == [1, 1, 1, 1, 0]
    close(outcome.update, [1, 1, 5])


def test_signguard_drops_other_signs_and_odd_lengths():
    updates = noise(10, 4000)
    updates[:2] = updates[:2].abs()
    updates[2] *= 4
    updates[3] *= 0.05
    weights = rules.SignGuard()(reports_of(updates)).weights
    assert not weights[:4].any() and weights[4:].count_nonzero() >= 4


@pytest.mark.parametrize("rule", [rules.SignGuard(share=1), rules.LASA(sparsity=0)], ids=["SignGuard", "LASA"])
def test_an_even_count_is_clipped_to_the_lower_middle_length(rule):
    close(rule(reports_of([2, 2, 4, 4])).update, [2])


def test_signguard_leaves_a_far_point_in_no_cluster():
    # The bandwidth is 5, the mean gap to the second neighbour. The one centre is 8.5, the mean of the middle four.
    points = np.array([[0.0], [5], [6], [10], [13], [17]])
    assert _largest_cluster(points).tolist() == [False, True, True, True, True, False]


def test_lasa_drops_a_party_in_one_tensor_and_counts_it_in_another():
    updates = [[3, 4, 0], [3, 0, 4], [3, 4, 0], [-3, 0, 4]]
    close(rules.LASA(sparsity=0)(reports_of(updates, layers=(1, 2))).update, [3, 2, 2])


def test_lasa_leaves_biases_dense():
    reports = on_model(nn.Linear(2, 1), [[4, 2, 1]], None, None)
    close(rules.LASA(sparsity=0.5)(reports).update, [4, 0, 1])


def test_zenos_score():
    reports = toy_models([[math.log(3), 0], [0, math.log(3)]])
    close(rules.Zeno(rho=0)(reports).details["gain"], [math.log(2 * 3 / 4), math.log(2 / 4)])
    close(rules.Zeno(rho=1)(reports).details["gain"][0], math.log(1.5) - math.log(3) ** 2)


def test_flare_gives_a_distant_model_no_vote_and_yet_a_weight():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    write(model.parameters(), torch.ones(2))
    reports = on_model(model, [[0, 0], [0.1, 0], [0.3, 0], [2, 0]], torch.ones(2, 1), torch.zeros(2).long())
    outcome = rules.FLARE()(reports)
    assert outcome.details["votes"].tolist() == [1, 2, 1, 0]
    close(outcome.weights, torch.tensor([1.0, 2, 1, 0]).softmax(0))
    with pytest.raises(ConfigError, match="2 samples of class 1, and the server has 0"):
        rules.FLARE(label=1)(reports)


def test_flares_discrepancy_matches_scikit_learns_kernel():
    a, b = noise(2, 6, 4, dtype=torch.float64)
    within = [rbf_kernel(each)[~np.eye(6, dtype=bool)].mean() for each in (a, b)]
    close(discrepancies([a, b])[0, 1], sum(within) - 2 * rbf_kernel(a, b).mean())


def test_deepsight_drops_a_cluster_that_trains_one_class():
    with seeded_torch(0):
        model = nn.Linear(3, 10)
    honest = 0.1 + 0.01 * noise(7, 40)
    poisoned = 0.001 * noise(3, 40, seed=1)
    poisoned[:, [0, 1, 2, 30]] = 0.3
    outcome = rules.DeepSight(200)(on_model(model, torch.cat([poisoned, honest]), noise(9, 3), None))
    assert outcome.details["suspicious"].tolist() == [1] * 3 + [0] * 7
    assert (outcome.weights > 0).tolist() == [False] * 3 + [True] * 7


def test_deepsights_ratios_do_not_depend_on_the_portions_of_its_noise(monkeypatch):
    with seeded_torch(0):
        reports = on_model(nn.Linear(3, 10), noise(4, 40), noise(9, 3), None)
    at_once = rules.DeepSight(600)._ratios(reports.server, reports)
    monkeypatch.setattr("fedqv.aggregators.inspecting.deepsight._VALUES_A_PORTION", 1)
    close(rules.DeepSight(600)._ratios(reports.server, reports), at_once)


def test_the_indicator_is_planted_and_a_constant_classifier_is_dropped():
    with seeded_torch(0):
        model = nn.Sequential(nn.Linear(30, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, 2))
    rule, start = rules.BackdoorIndicator(samples=60, epochs=60, lr=0.05, anchor=0), flatten(model).parameters
    change = rule.before_round(on_model(model, [0], noise(9, 30), None).server)
    assert rule.metrics() == {"indicator_acc": 100}
    write(model.parameters(), start + change)
    constant = torch.zeros_like(start).index_fill_(0, torch.tensor(len(start) - 1), 1e3)
    outcome = rule(on_model(model, torch.stack([0 * start, constant, -change]), noise(9, 30), None))
    assert outcome.details["indicator"][:2].tolist() == [1, 1]
    assert outcome.weights.tolist() == [0, 0, 1]


def test_by_default_the_optimisers_steady_step_is_the_rules_and_a_hundredth():
    momentum, adam, reports = rules.FedAvgM(), rules.FedAdam(), reports_of([3.0])
    steps = [torch.cat([momentum(reports).update, adam(reports).update]) for _ in range(900)]
    close(steps[-1], [3, 0.01], atol=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_hessian_product_equals_repeated_bfgs_updates(sign):
    steps, vector = noise(3, 6, dtype=torch.float64), noise(6, seed=1, dtype=torch.float64)
    close(hessian_product(steps, 2 * sign * steps, vector), 2 * sign * vector)
    changes = sign * steps * torch.arange(1, 7)
    hessian = changes[-1].dot(steps[-1]) / steps[-1].dot(steps[-1]) * torch.eye(6).double()
    for s, y in zip(steps, changes, strict=True):
        hessian = hessian - (hessian @ s).outer(hessian @ s) / s.dot(hessian @ s) + y.outer(y) / y.dot(s)
    close(hessian_product(steps, changes, vector), hessian @ vector)


def test_the_gap_statistic_splits_two_groups_and_not_one():
    one = noise(60).double().numpy()
    assert not higher_cluster(one, np.random.default_rng(0)).any()
    assert (
        higher_cluster(one + 20 * (np.arange(60) < 9), np.random.default_rng(0)).tolist() == [True] * 9 + [False] * 51
    )


def test_fldetector_waits_for_its_start_and_bans_for_good():
    rule, banned = rules.FLDetector(window=2, start=5), []
    for round in range(1, 9):
        erratic = 9 * (-1) ** round if round < 7 else 1
        outcome = rule(reports_of([1] * 8 + [erratic, -erratic], round=round))
        banned.append(int(outcome.details["banned"].sum()))
    assert banned == [0, 0, 0, 0, 0, 2, 2, 2]
    close(outcome.update, [1])


def test_an_optimiser_keeps_its_momentum_through_an_empty_round():
    rule = rules.FedAvgM(rules.FixedWeights([1, 0]), lr=1, momentum=0.5)
    found = [rule(reports_of([4], parties=[party])).update.item() for party in (0, 1, 0)]
    assert found == [4, 0, 6]


def test_worker_momentum_follows_the_party_and_not_the_row():
    rule = rules.WorkerMomentum(rules.FixedWeights([1, 0, 0]), momentum=0.5)
    found = [rule(reports_of(*case)).update.item() for case in (([8, 100],), ([100, 4], None, None, [2, 0]))]
    assert found == [4, 4]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: rules.RLR(11).check(10), "RLR.threshold is 11"),
        (lambda: rules.CAF(5).check(10), "more than 2f"),
        (lambda: rules.Zeno(10).check(10), "more than f"),
        (lambda: rules.MultiMetrics().check(3), "at least 4"),
        (lambda: rules.FedYogi(momentum=1), "FedYogi.momentum must be"),
        (lambda: rules.WeakDP(radius=0), "WeakDP.radius must be"),
        (lambda: rules.Zeno()(reports_of([1, 2])), "these reports have no server"),
    ],
)
def test_what_cannot_work_is_refused_by_name(make, words):
    with pytest.raises(ConfigError, match=words):
        make()
