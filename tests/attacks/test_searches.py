"""The attacks that need only global models, those that search their strength, and the authors' forms."""

import math
from dataclasses import replace

import pytest
import torch
from torch import nn

from fedqv import aggregators, attacks
from fedqv.core.samples import Samples
from tests.aggregators.helpers import close, noise
from tests.attacks.rounds import make_knowledge, make_scene, random_knowledge


def test_mpaf_takes_the_plain_mean_to_one_fixed_model():
    attack, landings = attacks.MPAF(factor=5), []
    for model in noise(2, 6):
        landings.append(model + attack.poison_updates(make_knowledge(noise(2, 6), model=model)).sum(dim=0) / 10)
    close(*landings)
    assert 0 < landings[0].abs().max() <= 1  # As a dense layer with one input is initialised.


def test_poisonedfl_keeps_its_signs_and_takes_its_own_part_out_of_the_last_update():
    attack = attacks.PoisonedFL(factor=2)
    assert not attack.poison_updates(make_knowledge([[1, 1]])).any()
    [first] = attack.poison_updates(make_knowledge([[1, 1]], last_update=torch.tensor([0.0, 5])))
    close(first.abs(), [0, 10])
    last = torch.tensor([4.0, 3 * first[1].sign()])  # Less their own (0, ±5), that leaves (4, 2).
    [second] = attack.poison_updates(make_knowledge([[1, 1]], last_update=last))
    close(second.abs(), [10 * 4 / math.sqrt(20), 10 * 2 / math.sqrt(20)])
    assert second[1].sign() == first[1].sign()


@pytest.mark.parametrize(("follows", "factors"), [(1, [0.8, 0.8, 0.8, 0.8]), (-1, [0.8, 0.8, 0.56, 0.56])])
def test_poisonedfl_weakens_only_if_the_model_does_not_follow(follows, factors):
    attack, model, last, found = attacks.PoisonedFL(factor=0.8), torch.zeros(100), torch.full((100,), 0.1), []
    for round in 1, 50, 51, 101:
        [sent] = attack.poison_updates(make_knowledge([last.tolist()], model=model, round=round, last_update=last))
        model, found = model + follows * sent, [*found, sent.norm().item()]
    assert found == pytest.approx(factors)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("attack", "oracle"),
    [(attacks.OptimisedIPM, "Optimal_InnerProductManipulation"), (attacks.OptimisedALIE, "Optimal_ALittleIsEnough")],
)
def test_the_search_matches_byzfl(attack, oracle, seed):
    byzfl = pytest.importorskip("byzfl")
    knowledge = replace(random_knowledge(2, 8, seed, scale=1), probe=aggregators.MultiKrum(2, keep=7))
    theirs = getattr(byzfl, oracle)(byzfl.MultiKrum(3), [], f=2)
    expected = theirs(knowledge.benign.updates.clone())
    assert not expected.allclose(knowledge.benign.updates.mean(dim=0)) and expected.any()
    torch.testing.assert_close(attack().poison_updates(knowledge)[0], expected, rtol=1e-4, atol=1e-4)


def test_the_search_stops_just_short_of_what_the_rule_rejects():
    def probe(reports):
        return aggregators.FedAvg()(reports.select(reports.updates[:, 0].abs() <= 50))

    knowledge = replace(make_knowledge([[0]], [[1], [1]]), probe=probe)
    # 10, 30, then 70, 62, 55.6 and 50.48 fail, and 30 + 40·0.8⁴ passes.
    close(attacks.OptimisedIPM(trials=8).poison_updates(knowledge), [[-46.384]], atol=1e-5)


def test_the_authors_min_sum_takes_the_nearest_update_and_a_cap():
    knowledge = make_knowledge([[0]], [[1], [2], [6]])
    close(attacks.MinSum(form="code").poison_updates(knowledge), [[2]])
    far = make_knowledge([[0]], [[100], [200], [600]])
    for direction in "unit", "sign":
        close(attacks.MinSum(direction=direction, form="code").poison_updates(far), [[280]])


def test_the_authors_alie_adds_the_population_deviation_of_their_own_updates():
    close(attacks.ALIE(form="code").poison_updates(make_knowledge([[1], [5]], [[70], [90]])), [[6], [6]])


def test_the_authors_neurotoxin_masks_by_a_fresh_gradient():
    def zeros():
        model = nn.Linear(2, 2, bias=False)
        nn.init.zeros_(model.weight)
        return model

    data = Samples(torch.tensor([[1.0, 9]]), torch.tensor([0]))
    scene = make_scene(model=zeros, data=lambda party: data, last_update=torch.tensor([9.0, 0, 9, 0]))
    assert attacks.Neurotoxin(masked=0.5, form="code").gradient_mask(scene).tolist() == [1, 0, 1, 0]
