from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import norm

from fedqv.attacks import ALIE, IPM, Mimic
from fedqv.core.errors import ConfigError
from fedqv.testing import toy_knowledge
from tests.attacks.rounds import SPLITS, known_updates, make_knowledge, random_knowledge


@pytest.mark.parametrize(
    ("attackers", "honest", "z"),
    [
        (1, 9, norm.ppf(4 / 9)),
        (2, 8, 0.0),
        (3, 7, 0.1800124),
        (5, 5, norm.ppf(4 / 5)),
        (6, 4, norm.ppf(4 / 5)),
        (10, 0, norm.ppf(4 / 5)),
        (24, 26, norm.ppf(24 / 26)),
        (2, 0, 0.0),
    ],
)
def test_alie_shifts_by_the_rounds_quantile(attackers, honest, z):
    knowledge = random_knowledge(attackers, honest, scale=1e-5)
    known = known_updates(knowledge)
    shifts = (known.mean(axis=0) - ALIE().poison_updates(knowledge).numpy()) / known.std(axis=0, ddof=1)
    np.testing.assert_allclose(shifts, z, atol=1e-4)


def test_alie_by_hand():
    assert ALIE(z=1.5).poison_updates(make_knowledge([[9.0]], [[1.0], [3.0], [5.0]])).item() == 0
    assert ALIE(z=1.5).poison_updates(make_knowledge([[9.0]])).item() == 9


@pytest.mark.parametrize(("attackers", "honest"), SPLITS)
@pytest.mark.parametrize("knows", ["benign", "own"])
def test_ipm_sends_a_tenth_of_minus_the_mean(attackers, honest, knows):
    knowledge = random_knowledge(attackers, honest)
    expected = np.tile(-0.1 * known_updates(knowledge, knows).mean(axis=0), (attackers, 1))
    np.testing.assert_allclose(IPM(knows).poison_updates(knowledge), expected, rtol=1e-6)


def test_mimic_can_copy_the_lowest_honest_id_or_else_the_lowest_attacker():
    own = [[1.0], [2.0]]
    assert Mimic("lowest").poison_updates(make_knowledge(own, [[np.nan], [7.0], [8.0]])).tolist() == [[7], [7]]
    assert Mimic().poison_updates(make_knowledge(own, parties=[9, 3])).tolist() == [[2], [2]]


def test_mimic_picks_a_party_at_an_end_of_the_spread_and_keeps_it():
    # Only the second coordinate varies, so z is (0, ±1), whatever it starts as. The seed decides the sign.
    victims = set()
    for seed in range(8):
        attack = Mimic()
        [first] = attack.poison_updates(make_knowledge([[0, 0]], [[99, 0], [99, -4], [99, 1], [99, 3]], seed=seed))
        victims.add(row := {-4: 1, 3: 3}[int(first[1])])
        later = make_knowledge([[0, 0]], [[1, 50], [2, 1], [3, -50], [4, 2]], seed=seed)
        assert attack.poison_updates(later)[0].equal(later.benign.updates[row])
        without = replace(later, benign=later.benign.select(torch.tensor([0, 2])))
        assert attack.poison_updates(without)[0, 1] == (50 if row == 3 else -50)
    assert victims == {1, 3}


@pytest.mark.parametrize(("victim", "sent"), [(2, 8), (3, 9), (4, 7)])
def test_mimic_copies_the_party_that_it_is_given_or_else_the_lowest(victim, sent):
    assert Mimic(victim).poison_updates(toy_knowledge([[0]], [[7], [8], [9]])).tolist() == [[sent]]


@pytest.mark.parametrize("victim", [0, 1000])
def test_mimics_victim_must_be_an_honest_party(victim):
    with pytest.raises(ConfigError, match=f"attack.victim is {victim}, which is no honest party's id"):
        Mimic(victim).poison_updates(toy_knowledge([[0]], [[7]]))


def test_mimics_warm_up_finds_the_principal_direction():
    knowledge, attack = random_knowledge(1, 9, width=5), Mimic(warmup=40)
    knowledge.benign.updates[:, 2] *= 5
    for _ in range(40):
        attack.poison_updates(knowledge)
    top = np.linalg.eigh(np.cov(known_updates(knowledge).T))[1][:, -1]
    assert abs(attack._direction.numpy() @ top) > 0.9999


@pytest.mark.parametrize("attackers", [1, 3, 8])
@pytest.mark.parametrize(
    ("attack", "name", "argument"),
    [
        (ALIE(z=1.5), "ALittleIsEnough", -1.5),
        (IPM(epsilon=2), "InnerProductManipulation", 2.0),
        (Mimic("lowest"), "Mimic", 0),
    ],
)
def test_agrees_with_byzfl(attackers, attack, name, argument):
    oracle = getattr(pytest.importorskip("byzfl"), name)(argument)
    knowledge = random_knowledge(attackers, 10 - attackers)
    expected = oracle(knowledge.benign.updates.double()).float().repeat(attackers, 1)
    # ByzFL computes in float32, so its error follows the largest terms, not each result.
    torch.testing.assert_close(attack.poison_updates(knowledge), expected, rtol=0, atol=1e-6 * expected.abs().max())
